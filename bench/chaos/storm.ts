import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from '../room/random.js';
import { timeOf } from './judge.js';

/** Writes down what was done, in order, and counts each kind of thing. */
export class Diary {
  constructor(
    private readonly file: string,
    readonly counts = new Map<string, number>(),
  ) {}

  write(who: string, kind: string, detail = ''): void {
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    this.remark(who, `${kind} ${detail}`);
  }

  remark(who: string, text: string): void {
    appendFileSync(this.file, `${timeOf(Date.now())} ${who} ${text}\n`);
  }
}

export type Weighted = [weight: number, act: () => unknown][];

/** Does one thing after another, with a pause of `least` to `most` milliseconds before each, until `end`. */
export async function repeat(
  random: Random,
  end: number,
  [least, most]: [number, number],
  acts: Weighted,
): Promise<void> {
  const bag = acts.flatMap(([weight, act]) => Array.from({ length: weight }, () => act));
  for (;;) {
    const pause = random.int(least, most);
    if (Date.now() + pause >= end) return;
    await sleep(pause);
    await random.pick(bag)();
  }
}
