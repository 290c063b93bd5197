import { log } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Cluster } from '../adapters/cluster.js';
import { controllersOn, type Displacement, restore, suspend } from '../adapters/kubernetes/suspension.js';
import type { Notifier } from '../adapters/notifier.js';
import type { Door } from '../adapters/temporal/door.js';
import { surveyOf } from '../model/admission/survey.js';
import { remember } from '../model/basics/maps.js';
import type { Deed } from '../model/machine/history.js';
import type { Delivery } from '../model/operation/notifications.js';
import type { Controller } from '../model/operation/policy.js';
import type { AdmitRequest, Announcement, Hold } from '../model/operation/protocol.js';
import { isUnsealed } from '../model/operation/unsealed.js';
import type { Watch } from '../model/triggers/protocol.js';
import { unreadyDaemons } from '../model/workloads/service-level.js';
import { Inventory } from './admission/inventory.js';
import { isBusy } from './admission/load.js';
import { type Job, labelsOf, markAll, settle, tidy } from './admission/tasks.js';
import { announce } from './announce.js';
import { activitySignal, Heartbeats } from './heartbeat.js';
import { recordDeed } from './history.js';
import { sweepCluster } from './janitor/index.js';
import { machineActivities } from './machine/index.js';
import { planAdmission } from './planning/admission.js';
import { Watcher } from './triggers/watch.js';

export interface ActivityDependencies {
  clusters: Map<string, Cluster>;
  temporal: Client;
  taskQueue: string;
  notifier: Notifier;
  door?: Door;
}

function defineActivities(
  { clusters, temporal, taskQueue, notifier, door }: ActivityDependencies,
  heartbeats: Heartbeats,
) {
  const named = (name: string): Cluster => {
    const cluster = clusters.get(name);
    if (!cluster) throw new Error(`this worker's config has no cluster ${name}`);
    return cluster;
  };
  const inventory = new Inventory(temporal, taskQueue);
  const watchers = new Map<Cluster, Watcher>();

  return {
    ...machineActivities(named, inventory, () => heartbeats.underWay, door),
    /** Whether what did not come through the API is obeyed. */
    async trusts(what: string, asker: string): Promise<{ trusted?: string }> {
      if (door?.locked) log.warn(`ignored ${what}, which did not come through Slipway's API`);
      return door?.locked ? {} : { trusted: asker };
    },
    async forgetRecord(cluster: string, deed: Deed) {
      await named(cluster).records.forget(deed.systemUuid);
      await recordDeed(named(cluster), deed);
    },
    async announce(announcement: Announcement, deed?: Deed) {
      const cluster = named(announcement.cluster);
      await announce(cluster, announcement, notifier);
      if (deed) await recordDeed(cluster, deed).catch(() => {});
    },
    /** Gives nothing where the cluster has no triggers any more. */
    async watchTriggers(name: string, watch: Watch) {
      const cluster = clusters.get(name);
      if (!cluster?.triggers.length) return null;
      return remember(watchers, cluster, () => new Watcher(cluster, inventory, notifier)).watch(
        watch,
        activitySignal(),
      );
    },
    deliver: (delivery: Delivery) => notifier.deliver(delivery, activitySignal()),
    sweep: (cluster: string) => sweepCluster(named(cluster), inventory, activitySignal()),

    // Admission and its tasks.
    planAdmission: (cluster: string, request: AdmitRequest, holds: Hold[]) =>
      planAdmission(named(cluster), request, holds, activitySignal()),
    survey: async (cluster: string) => {
      const { cache, rules } = named(cluster);
      const [nodes, pods] = await Promise.all([cache.nodes.ready(), cache.pods.ready()]);
      const unready = unreadyDaemons(pods.by('ailing', 'DaemonSet'), (name) => nodes.get(name));
      return { ...surveyOf(nodes.all(), rules.budgets, Date.now()), unready };
    },
    labelsOf: (cluster: string, names: string[], keys: string[]) => labelsOf(named(cluster), names, keys),
    controllersOn: (cluster: string, names: string[]) => controllersOn(named(cluster), names),
    suspend: (job: Job, controllers: Controller[]) => suspend(named(job.cluster), job.id, controllers),
    restore: (job: Job, controllers: Controller[], displaced: Displacement) =>
      restore(named(job.cluster), job.id, controllers, displaced),
    markAll: (job: Job, machines: { name: string; nodeUid: string }[]) => markAll(named(job.cluster), job, machines),
    tidy: async (job: Job, held: string[]) => void (await tidy(named(job.cluster), job, held)),
    async settle(job: Job, { whole, startedAt }: { whole: boolean; startedAt: number }) {
      await settle(named(job.cluster), job, whole, activitySignal());
      door?.noteEnded({ id: job.id, startedAt });
    },

    isBusy: (cluster: string) => isBusy(named(cluster)),
    grant: inventory.grant.bind(inventory),

    // Carrying on after a workflow was terminated.
    signalAdmission: inventory.signalAdmission.bind(inventory),
    openOperations: inventory.openOperations.bind(inventory),
    recover: inventory.recover.bind(inventory),
    findAbandoned: inventory.findAbandoned.bind(inventory),
    withoutWorkflow: inventory.withoutWorkflow.bind(inventory),
    reviewOperation: inventory.reviewOperation.bind(inventory),
  };
}

export type Activities = ReturnType<typeof defineActivities>;

const sealedOnly =
  (activity: (...args: never[]) => Promise<unknown>): typeof activity =>
  (...args) =>
    args.some(isUnsealed)
      ? Promise.reject(new Error('No workflow of this Slipway has asked for that'))
      : activity(...args);

export function createActivities(dependencies: ActivityDependencies): Activities {
  const heartbeats = new Heartbeats();
  const activities = Object.entries<(...args: never[]) => Promise<unknown>>(defineActivities(dependencies, heartbeats));
  return Object.fromEntries(
    activities.map(([name, activity]) => [name, heartbeats.during(sealedOnly(activity))]),
  ) as Activities;
}
