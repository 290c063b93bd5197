import type { Ruling } from '../../model/admission/decide.js';
import { SECOND } from '../../model/basics/duration.js';
import { WORKERS_BUSY } from '../../model/machine/reasons.js';
import { once, tried } from '../proxies.js';

const BATCH = { least: 50, most: 200 };
/** A batch is sized to keep the workers busy for this long, going by the one before. */
const BUSY_FOR = 8 * SECOND;
/** A batch takes this long to show as load. */
const SHORTEST_GAP = 2 * SECOND;
/** So that a worker which is always busy only slows an operation down. */
const LONGEST_GAP = 60 * SECOND;
/** The worker takes half a second to see how busy it is. */
const SLOW_ANSWER = 1.5 * SECOND;

/**
 * Starts machines no faster than the workers can serve them. Thousands that start together finish no sooner: they all
 * sit half drained, while their heartbeats and timed-out tasks take the CPU.
 */
export class Intake {
  #size = BATCH.most;
  #left = BATCH.most;
  #batchBegan = 0;
  /** Since when machines have waited for the next batch. */
  #heldSince = 0;
  /** Some machine waits for nothing else. */
  holding = false;

  constructor(private readonly ask: () => Promise<boolean | undefined>) {}

  async refill(): Promise<void> {
    const gap = Date.now() - this.#batchBegan;
    if (gap > LONGEST_GAP) this.#open(BATCH.most);
    else if (this.holding && gap > SHORTEST_GAP && !(await this.#isBusy())) {
      this.#open((this.#size * BUSY_FOR) / (Date.now() - this.#heldSince));
    }
  }

  /** Takes out of the rulings the grants that have to wait, and returns those it has cut. A force-removal never waits. */
  limit(rulings: readonly Ruling[]): Ruling[] {
    if (!this.holding || this.#left > 0) this.#heldSince = Date.now();
    const cut: Ruling[] = [];
    // A small operation must not wait until all of a large one has started.
    for (const ruling of rulings.toSorted((a, b) => a.grants.length - b.grants.length)) {
      const wanted = ruling.grants.length;
      ruling.grants = ruling.grants.filter(({ forced }) => forced || this.#take());
      if (ruling.grants.length === wanted) continue;
      cut.push(ruling);
      ruling.notice.workers = WORKERS_BUSY;
    }
    this.holding = cut.length > 0;
    return cut;
  }

  /** A worker that waits for Temporal looks idle, so a slow answer counts too. */
  async #isBusy(): Promise<boolean> {
    const askedAt = Date.now();
    const busy = await this.ask();
    return busy !== undefined && (busy || Date.now() - askedAt > SLOW_ANSWER);
  }

  #open(size: number): void {
    this.#size = Math.max(BATCH.least, Math.min(Math.round(size), BATCH.most));
    this.#left = this.#size;
  }

  #take(): boolean {
    if (this.#left === 0) return false;
    if (this.#left === this.#size) this.#batchBegan = Date.now();
    this.#left -= 1;
    return true;
  }
}

export async function askWorker(cluster: string): Promise<boolean | undefined> {
  const outcome = await tried(once('See whether the worker is busy').isBusy(cluster));
  return 'value' in outcome ? outcome.value : undefined;
}
