/** When a step that is waiting is called again. */

import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { SECOND, untilTick } from '../../model/basics/duration.js';
import { bootIdOf } from '../../model/cluster/node.js';
import { STEPS, type StepName } from '../../model/machine/steps.js';
import type { Waiting } from '../../model/machine/verdict.js';
import type { Context } from './context.js';

const EVERY = { cache: 150, machine: 500, slow: SECOND, slowest: 5 * SECOND };
/** With more activities than this under way, each asks less often, so that all together cost no more. */
const CROWD = 100;
/** When a boot is expected to end, beside the quickest of its operation. */
const DUE = { fromMs: -SECOND, toMs: 5 * SECOND };

export interface Pause {
  step: StepName;
  verdict: Waiting;
  /** When the wait began. */
  since: number;
  mostMs: number;
  /** What `bootsOf` gave at the first pause of this check. */
  firstBoots: string;
}

const isBooting = ({ step, verdict }: Pause): boolean =>
  STEPS[step].phase === 'resetting' && verdict.asExpected === true;
const keyOf = ({ operation }: Context, { step }: Pause): string => `${operation.id} ${step}`;

export const bootsOf = ({ cluster, machine }: Context): string =>
  cluster.cache.nodes.by('uuid', machine.systemUuid).map(bootIdOf).join();

/** One for each worker. Machines of an operation boot alike, so a crowd spends its looks where the quickest came back. */
export class Pace {
  readonly #quickestMs = new LRUCache<string, number>({ max: 100 });
  #turn = 0;
  #tick?: Promise<void>;

  constructor(readonly underWay: () => number) {}

  /** The step was met at the call after this pause. */
  learn(context: Context, pause: Pause): void {
    if (!isBooting(pause)) return;
    this.#quickestMs.set(keyOf(context, pause), Math.min(Date.now() - pause.since, this.#quickestOf(context, pause)));
  }

  async rest(context: Context, pause: Pause): Promise<void> {
    const { clock = 'step' } = pause.verdict;
    const cheap = clock === 'detach' || clock === 'reschedule' || (clock === 'step' && STEPS[pause.step].cached);
    const aloneMs = cheap ? EVERY.cache : clock === 'step' ? EVERY.machine : EVERY.slow;
    const usualMs = Math.min(aloneMs * Math.max(1, this.underWay() / CROWD), EVERY.slowest);
    const crowded = usualMs > aloneMs;
    if (crowded && isBooting(pause)) return this.#restWhileBooting(context, pause, usualMs);
    const restMs = crowded ? untilTick(usualMs, aloneMs) : aloneMs;
    await sleep(Math.min(restMs, pause.mostMs), undefined, { signal: context.signal });
  }

  /** A Node that shows a new boot may have to be cordoned, so that ends the rest, and none is long after it. */
  async #restWhileBooting(context: Context, pause: Pause, usualMs: number): Promise<void> {
    const boots = bootsOf(context);
    // Machines that were reset together must not all look together, or the first to be back would be seen late.
    const longMs = EVERY.slowest * (1 - (this.#turn++ % 16) / 32);
    const earlyMs = boots === pause.firstBoots ? Math.max(usualMs, longMs) : usualMs;
    const began = performance.now();
    const leftMs = (): number => {
      const lateMs = Date.now() - pause.since - this.#quickestOf(context, pause);
      const restMs = lateMs < DUE.fromMs ? earlyMs : lateMs < DUE.toMs ? usualMs / 2 : usualMs;
      return began + Math.min(restMs, pause.mostMs) - performance.now();
    };
    do {
      await this.#nextTick();
      context.signal.throwIfAborted();
    } while (leftMs() > EVERY.machine / 2 && bootsOf(context) === boots);
  }

  /** One timer serves the whole crowd. */
  #nextTick(): Promise<void> {
    this.#tick ??= sleep(untilTick(EVERY.machine, EVERY.machine)).then(() => {
      this.#tick = undefined;
    });
    return this.#tick;
  }

  #quickestOf(context: Context, pause: Pause): number {
    return this.#quickestMs.get(keyOf(context, pause)) ?? Number.POSITIVE_INFINITY;
  }
}
