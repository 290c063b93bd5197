import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { type DisruptionBudget, nameOf, type Pod } from '../../model/cluster/objects.js';
import { protectionOf } from '../../model/cluster/pod.js';
import { type EvictionRefusal, heldByPastEviction, readRefusal } from '../../model/workloads/refusals.js';
import type { ClusterCache } from './cache.js';
import { type KubeClient, KubeError } from './client.js';
import { pathOf } from './paths.js';
import type { Replicas, Wish } from './replicas.js';

const ASK_AGAIN_AFTER = { budget: 5 * SECOND, rule: 2 * SECOND, passing: SECOND };
const LONGEST_BACKOFF = MINUTE;

interface Attempt {
  at: number;
  /** Left out, the eviction was accepted, and the cache has yet to show it. */
  refusal?: EvictionRefusal;
  notBefore: number;
}

export interface Eviction extends Wish {
  signal: AbortSignal;
  /** Given, a pod that only a budget holds is deleted, and this is told. */
  pastBudgets?: (pod: Pod, refusal: EvictionRefusal) => void;
}

const after = (ms: number, refusal?: EvictionRefusal): Attempt => ({
  at: Date.now(),
  notBefore: Date.now() + ms,
  refusal,
});

export class Evictions {
  /** By pod UID, so that a pod is not asked for again on every check. Losing it costs only a repeated call. */
  readonly #attempts = new LRUCache<string, Attempt>({ maxSize: 200_000, sizeCalculation: () => 1, ttl: 5 * MINUTE });

  constructor(
    private readonly kube: KubeClient,
    private readonly cache: ClusterCache,
    private readonly replicas: Replicas,
  ) {}

  /** Asks for one pod to be evicted, with its own grace period, and says why if it may not be. */
  async evict(eviction: Eviction): Promise<EvictionRefusal | undefined> {
    const { pod, dry, pastBudgets, signal } = eviction;
    const { uid } = pod.metadata;
    const protection = protectionOf(pod, Date.now());
    if (protection) return { by: 'rule', text: `${nameOf(pod)} is protected by ${protection}` };

    const budgets = this.cache.budgetsOver(pod);
    const earlier = this.#attempts.get(uid);
    const deletes = pastBudgets && earlier?.refusal?.by === 'budget';
    if (earlier && !deletes && !isWorthAskingAgain(earlier, budgets)) return earlier.refusal;
    const objection = !pastBudgets && (await this.replicas.objection(eviction, budgets));
    if (objection) {
      if (objection.by === 'passing') this.#attempts.set(uid, after(ASK_AGAIN_AFTER.passing, objection));
      return objection;
    }

    let attempt = await this.#ask(eviction, budgets);
    if (pastBudgets && attempt.refusal?.by === 'budget') {
      if (!dry) await this.kube.delete(pathOf('pods', pod.metadata), uid, { signal });
      if (!dry) pastBudgets(pod, attempt.refusal);
      attempt = after(MINUTE);
    }
    if (attempt.refusal || !dry) this.#attempts.set(uid, attempt);
    else this.#attempts.delete(uid);
    return attempt.refusal;
  }

  async #ask({ pod, dry, signal }: Eviction, budgets: DisruptionBudget[]): Promise<Attempt> {
    const { name, namespace, uid } = pod.metadata;
    const deleteOptions = { preconditions: { uid }, dryRun: dry ? ['All'] : undefined };
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions };
    try {
      const query = { dryRun: dry ? 'All' : undefined };
      await this.kube.create(`${pathOf('pods', pod.metadata)}/eviction`, body, { query, signal });
      return after(MINUTE);
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      // It is gone, another pod has its name, or two evictions met on one budget. The cache will tell which.
      if (error.code === 404 || error.code === 409) return after(SECOND);
      const read = readRefusal(error.code, error.status, pod, budgets, this.cache.peersOf(pod));
      const podNamed = (key: string): Pod | undefined => this.cache.pods.get(key);
      const refusal = (read.by === 'budget' && heldByPastEviction(pod, budgets, podNamed, Date.now())) || read;
      const asked = refusal.by === 'budget' ? undefined : error.retryAfterMs;
      return after(Math.min(asked ?? ASK_AGAIN_AFTER[refusal.by], LONGEST_BACKOFF), refusal);
    }
  }
}

function isWorthAskingAgain({ at, refusal, notBefore }: Attempt, budgets: DisruptionBudget[]): boolean {
  const opened = refusal?.by === 'budget' && budgets.length < 2 && (budgets[0]?.status?.disruptionsAllowed ?? 1) > 0;
  return Date.now() >= (opened ? at + SECOND / 2 : notBefore);
}
