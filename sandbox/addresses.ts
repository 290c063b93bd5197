import { randomInt } from 'node:crypto';

const HOSTS = 250;
/** Each process starts somewhere else in 127.0.0.0/8, so that two sandboxes can run side by side. */
let next = randomInt(HOSTS ** 2, HOSTS ** 3 - HOSTS ** 2);

/** A loopback address of its own for a simulated machine. Linux answers on all of them without any set-up. */
export function nextAddress(): string {
  next += 1;
  return `127.${Math.floor(next / HOSTS ** 2)}.${Math.floor(next / HOSTS) % HOSTS}.${(next % HOSTS) + 1}`;
}
