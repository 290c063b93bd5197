import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../model/duration.js';
import { Outage, Refusal } from '../model/errors.js';
import { blocked, type Look, type LookRequest, type Verdict, type Waiting, waiting } from '../model/look.js';
import type { Cluster } from './cluster.js';
import { activitySignal } from './heartbeat.js';
import { KubeError } from './kubernetes/client.js';
import { learnedIn, type Visit, visitOf } from './visit.js';

/** Works towards a step and says how it stands. It is called over and over, and anything it does may be repeated. */
export type Probe = (visit: Visit) => Promise<Verdict>;

export const PACE = { cache: 150, machine: 500 } as const;
/** With more looks than this under way, each probes less often, so that all together cost no more. */
const CROWD = 100;
const LONGEST_PAUSE = 5 * SECOND;
/** A longer gap between two probes means that this process stood still. */
const LONGEST_WATCHED_GAP = 15 * SECOND;

let looksUnderWay = 0;

/** Blames the right party for a failed call. Anything else is a bug, and fails the activity. */
export function verdictOn(error: unknown): Verdict {
  if (error instanceof Refusal) return blocked(error.message);
  if (error instanceof Outage) return waiting(`Cannot look: ${error.message}`, { clock: 'stopped' });
  if (!(error instanceof KubeError)) throw error;
  const passing = error.code >= 500 || error.code === 429 || error.code === 409;
  return waiting(`Kubernetes answers ${error.code}: ${error.message}`, { clock: passing ? 'stopped' : 'refused' });
}

/** Makes an activity that probes until the step is decided, there is news for the workflow, or its patience ends. */
export function looking(clusterNamed: (name: string) => Cluster, probe: Probe, paceMs: number = PACE.cache) {
  return async (request: LookRequest): Promise<Look> => {
    const signal = activitySignal();
    const visit = visitOf(clusterNamed(request.operation.cluster), request, signal, request.parked);
    const began = Date.now();
    let watchedMs = 0;
    looksUnderWay += 1;
    try {
      for (let last = began; ; ) {
        const verdict = await probe(visit).catch(verdictOn);
        const now = Date.now();
        const goesOn = verdict.is === 'waiting' && (verdict.clock ?? 'step') === request.known.clock;
        if (goesOn) watchedMs += Math.min(now - last, LONGEST_WATCHED_GAP);
        last = now;
        const left = request.patienceMs - (now - began);
        if (!goesOn || left <= 0 || isNews(verdict, request, now - began) || visit.notes.length > 0) {
          return { ...learnedIn(visit, request), verdict, watchedMs };
        }
        const crowding = Math.max(1, looksUnderWay / CROWD);
        const pause = Math.min(Math.max(verdict.clock ? SECOND : 0, paceMs * crowding), LONGEST_PAUSE);
        await sleep(Math.min(pause, left), undefined, { signal });
      }
    } catch (error) {
      // What it learned before it was interrupted, such as that a command was sent, must not be lost.
      if (!signal.aborted) throw error;
      const { reason, clock } = request.known;
      return { ...learnedIn(visit, request), verdict: waiting(reason, { clock, interrupted: true }), watchedMs: 0 };
    } finally {
      looksUnderWay -= 1;
    }
  };
}

/** Each piece of news costs a workflow task, so the longer a wait has lasted the less often it is retold. */
function isNews(verdict: Waiting, { known }: LookRequest, elapsed: number): boolean {
  if (verdict.slow || verdict.resumeAt) return true;
  if (verdict.asExpected || verdict.reason === known.reason) return false;
  return elapsed >= Math.max(verdict.urgent || verdict.clock ? SECOND : 8 * SECOND, known.forMs / 10);
}
