import type { V1Status } from '@kubernetes/client-node';
import { MINUTE } from '../basics/duration.js';
import { listSome } from '../basics/finding.js';
import { type DisruptionBudget, nameOf, type Pod } from '../cluster/objects.js';
import { isCreatedSince, isServing } from '../cluster/pod.js';
import { guardsData, storageSystemOf } from './storage-systems.js';

export interface EvictionRefusal {
  /** `budget` is the only kind that `onDrainTimeout: delete` goes past. `passing` is nobody's fault. */
  by: 'budget' | 'rule' | 'passing';
  text: string;
}

/** How many pods the controllers under a budget want, and which of them are not Ready. */
export interface Peers {
  wanted: number;
  away: string[];
}

const NO_PEERS: Peers = { wanted: 0, away: [] };

/** Waiting cannot help: it asks for as many healthy pods as there are. */
function canNeverAllow({ status }: DisruptionBudget, { wanted }: Peers): boolean {
  // With a number as `minAvailable`, Kubernetes expects only the pods that exist, and one may be about to be made again.
  return (
    status !== undefined && status.expectedPods > 0 && status.desiredHealthy >= Math.max(status.expectedPods, wanted)
  );
}

function keepsUnhealthy({ spec, status }: DisruptionBudget, pod: Pod): boolean {
  const short = (status?.currentHealthy ?? 0) < (status?.desiredHealthy ?? 0);
  return (
    short && pod.status?.phase === 'Running' && !isServing(pod) && spec?.unhealthyPodEvictionPolicy !== 'AlwaysAllow'
  );
}

/** What a pod's disruption budgets have against its eviction, as far as waiting will not clear it. */
export function lastingObjection(pod: Pod, budgets: readonly DisruptionBudget[], peers = NO_PEERS): string | undefined {
  const [budget] = budgets;
  if (!budget) return undefined;
  if (budgets.length > 1) {
    return `${nameOf(pod)} is under more than one disruption budget (${budgets.map(nameOf).join(', ')}), so it can never be evicted`;
  }
  const held = `${nameOf(pod)} is under the disruption budget ${nameOf(budget)}`;
  const system = storageSystemOf(pod);
  if (keepsUnhealthy(budget, pod)) {
    const advice = guardsData(pod) ? 'mend the pod' : 'set its unhealthyPodEvictionPolicy to AlwaysAllow';
    return `${nameOf(pod)} is not Ready, and the disruption budget ${nameOf(budget)} keeps unhealthy pods: ${advice}`;
  }
  if (!isServing(pod) || !canNeverAllow(budget, peers)) return undefined;
  if (system) return `${held}, which ${system} lifts itself once the data is safe without this machine`;
  const { desiredHealthy, expectedPods } = budget.status ?? {};
  return `${held}, which needs ${desiredHealthy} healthy of ${expectedPods}. That can never clear by waiting: add a replica`;
}

/** How long the disruption controller waits to see an evicted pod go. */
export const COUNTS_AS_EVICTED_FOR = 2 * MINUTE;
/** That controller is behind to begin with, and its clock is not Slipway's. */
const SLACK = MINUTE / 2;

/**
 * A budget remembers evictions by name. If a pod was made again before the disruption controller saw it go, the new
 * one is not counted. This gives the refusal to show when nothing else keeps the budget shut.
 */
export function heldByPastEviction(
  pod: Pod,
  budgets: readonly DisruptionBudget[],
  podNamed: (name: string) => Pod | undefined,
  now: number,
): EvictionRefusal | undefined {
  const [budget] = budgets;
  if (!budget?.status || budgets.length > 1) return undefined;
  const { disruptedPods = {}, currentHealthy, desiredHealthy } = budget.status;
  const uncounted = Object.entries(disruptedPods).flatMap(([short, time]) => {
    const [name, evictedAt] = [`${budget.metadata.namespace}/${short}`, new Date(time).getTime()];
    const [successor, until] = [podNamed(name), evictedAt + COUNTS_AS_EVICTED_FOR];
    return successor && isServing(successor) && isCreatedSince(successor, evictedAt) && now < until + SLACK
      ? { name, until }
      : [];
  });
  const left = currentHealthy + uncounted.length - Number(isServing(pod));
  if (uncounted.length === 0 || left < desiredHealthy) return undefined;
  const until = new Date(Math.max(...uncounted.map((one) => one.until))).toISOString();
  const why = `which takes ${listSome(uncounted.map(({ name }) => name))} for the evicted pod of that name until ${until}`;
  return { by: 'passing', text: `${nameOf(pod)} is held by the disruption budget ${nameOf(budget)}, ${why}` };
}

/** The same status code has several meanings here, so this goes by the cause and by who speaks. */
export function readRefusal(
  code: number,
  status: V1Status,
  pod: Pod,
  budgets: readonly DisruptionBudget[],
  peers = NO_PEERS,
): EvictionRefusal {
  const message = status.message ?? `HTTP ${code}`;
  const quoted = `The eviction of ${nameOf(pod)} is refused: ${message}`;
  if (/^(admission webhook|Internal error occurred: failed calling webhook)/.test(message))
    return { by: 'rule', text: quoted };

  const cause = status.details?.causes?.find(({ reason }) => reason === 'DisruptionBudget');
  if (cause || (code === 500 && budgets.length > 1)) {
    const names = budgets.map(nameOf).join(', ');
    const waits = peers.away.length > 0 ? `Waiting for ${listSome(peers.away)}: ` : '';
    const text = `${waits}${nameOf(pod)} is held by the disruption budget ${names}: ${cause?.message ?? message}`;
    return { by: 'budget', text: lastingObjection(pod, budgets, peers) ?? text };
  }
  if (code === 429) return { by: 'passing', text: `The eviction of ${nameOf(pod)} is throttled, so Slipway backs off` };
  return { by: code >= 500 ? 'passing' : 'rule', text: quoted };
}
