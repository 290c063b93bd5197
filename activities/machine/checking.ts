import { SECOND } from '../../model/basics/duration.js';
import type { Check, CheckRequest } from '../../model/machine/check.js';
import { isTrouble, ruleOf, tick, timeLeft } from '../../model/machine/clocks.js';
import { type MemoryOf, STEPS, type StepName } from '../../model/machine/steps.js';
import type { Waiting } from '../../model/machine/verdict.js';
import type { MovingPhase } from '../../model/operation/vocabulary.js';
import { type Context, obstacleIn, type Step } from './context.js';
import { bootsOf, type Pace, type Pause } from './pace.js';

/** A longer gap between two calls of a step means that this process stood still. */
const LONGEST_WATCHED_GAP = 15 * SECOND;

/** Calls a step until it is decided, its clock runs out, there is news, or the workflow's patience ends. */
export async function check<Name extends StepName>(
  name: Name,
  step: Step<Name>,
  request: CheckRequest<Name>,
  context: Context<MemoryOf<Name>>,
  pace: Pace,
): Promise<Check<Name>> {
  const began = Date.now();
  const rule = STEPS[name];
  const phases: [phase: MovingPhase, at: number][] = [];
  let { watch } = request;
  let pause: Pause | undefined;
  const report = (verdict?: Check<Name>['verdict']): Check<Name> => ({
    verdict,
    isNew: verdict && 'reason' in verdict && verdict.reason !== request.known.reason,
    watch,
    memory: context.memory,
    phases: phases.map(([phase, at]) => [phase, Date.now() - at]),
    machine: context.machine === request.machine ? undefined : context.machine,
    notes: [...new Set(context.notes)],
  });

  try {
    for (let [last, pausedMs] = [began, request.pausedMs]; ; pausedMs = 0) {
      const verdict = await step(context, request.input).catch(obstacleIn);
      const now = Date.now();
      const clock = verdict.is === 'waiting' ? (verdict.clock ?? 'step') : 'stopped';
      watch = tick(watch, clock, pausedMs + Math.min(now - last, LONGEST_WATCHED_GAP));
      last = now;
      if (verdict.is === 'met' && pause) pace.learn(context, pause);
      if (verdict.is !== 'waiting') return report(verdict);

      const phase = ruleOf(clock, rule)?.phase;
      if (phase && phase !== (phases.at(-1)?.[0] ?? request.known.phase)) phases.push([phase, now]);
      const graceMs = (verdict.graceUntil ?? 0) - now;
      const left = Math.min(
        request.patienceMs - (now - began),
        timeLeft(watch, rule, request.operation.policy, graceMs),
      );
      const quietMs = quietFor(verdict, request, phases.length > 0, pace.underWay());
      const heldMs = now - (verdict.urgent ? began : (phases.at(-1)?.[1] ?? began));
      if (left <= 0 || context.notes.length > 0 || heldMs >= quietMs) return report(verdict);

      const firstBoots = pause?.firstBoots ?? bootsOf(context);
      pause = { step: name, verdict, since: began - request.known.forMs, mostMs: left, firstBoots };
      await pace.rest(context, pause);
    }
  } catch (error) {
    // What it learned before it was interrupted, such as that a command was sent, must not be lost.
    if (context.signal.aborted) return report();
    throw error;
  }
}

/**
 * How long a verdict is kept from the workflow. Each piece of news costs a workflow task, so a wait that is no trouble
 * is told later in a crowd, and the longer any has lasted the less often it is retold.
 */
function quietFor(verdict: Waiting, { known }: CheckRequest<StepName>, newPhase: boolean, underWay: number): number {
  if (verdict.slow) return 0;
  if (verdict.asExpected || verdict.reason === known.reason) return Number.POSITIVE_INFINITY;
  const crowdMs = Math.min(SECOND + underWay * 100, 30 * SECOND);
  if (verdict.urgent || isTrouble(verdict.clock ?? 'step')) return Math.max(SECOND, known.forMs / 10);
  return newPhase ? crowdMs : Math.max(8 * SECOND, crowdMs, known.forMs / 10);
}
