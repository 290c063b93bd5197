import { SECOND } from '../../model/duration.js';

/** An answer is kept for this many times what it cost, so that polling takes at most a fifth of the time. */
const REST_FACTOR = 4;
const LONGEST_REST = 2 * SECOND;

/** Lets any number of readers share one read. */
export class SharedReads {
  readonly #reads = new Map<string, Promise<unknown>>();

  read<T>(key: string, read: () => Promise<T>): Promise<T> {
    const known = this.#reads.get(key);
    if (known) return known as Promise<T>;

    const began = Date.now();
    const reading = read();
    this.#reads.set(key, reading);
    const expire = (ms: number): void => {
      setTimeout(() => this.#reads.get(key) === reading && this.#reads.delete(key), ms).unref();
    };
    reading.then(
      () => expire(Math.min(REST_FACTOR * (Date.now() - began), LONGEST_REST)),
      () => expire(0),
    );
    return reading;
  }

  /** After a change, so that whoever made it sees it. */
  forget(): void {
    this.#reads.clear();
  }
}
