import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import type { ClusterRules } from '../model/config/cluster-rules.js';
import type { Drivers } from './drivers/assignment.js';
import type { Gate } from './gates/gate.js';
import { ClusterCache } from './kubernetes/cache.js';
import type { KubeClient } from './kubernetes/client.js';
import { Evictions } from './kubernetes/evictions.js';
import { Histories } from './kubernetes/histories.js';
import { LiveReads } from './kubernetes/live.js';
import { Pulses } from './kubernetes/pulses.js';
import { Records } from './kubernetes/records.js';
import { Replicas } from './kubernetes/replicas.js';
import { roomDesk } from './kubernetes/room.js';
import type { Power } from './power/power.js';
import type { Snapshots } from './snapshots.js';
import type { Trigger } from './triggers/trigger.js';

/** What all machines of one cluster share in one process. `key` is the text of `keyFile`. */
export function kubernetesOver(kube: KubeClient, key?: string) {
  const cache = new ClusterCache(kube);
  const replicas = new Replicas(kube, cache);
  return {
    kube,
    cache,
    replicas,
    live: new LiveReads(kube, cache),
    histories: new Histories(kube),
    records: new Records(kube, key),
    pulses: new Pulses(kube, cache),
    evictions: new Evictions(kube, cache, replicas),
    claimRoom: roomDesk(kube, cache),
    /** Events that are no warning go one at a time, so that in a crowd they give way to the work that they tell of. */
    goodNews: pLimit(1),
    /** Answers that walk the whole cluster, each kept for a few seconds. */
    judgements: new LRUCache<string, boolean, () => boolean>({
      max: 1000,
      ttl: 3000,
      memoMethod: (_key, _stale, { context: judge }) => judge(),
    }),
  };
}

/** Everything through which one cluster is reached. */
export interface Cluster extends ReturnType<typeof kubernetesOver> {
  name: string;
  rules: ClusterRules;
  drivers: Drivers;
  gates: Gate[];
  triggers: Trigger[];
  power?: Power;
  snapshots: Snapshots;
  log: Logger;
}

export const canFence = ({ power, drivers }: Pick<Cluster, 'power' | 'drivers'>): boolean =>
  Boolean(power) || drivers.all.every(({ powerOff }) => powerOff);
