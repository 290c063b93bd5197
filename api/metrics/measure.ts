/** Every figure comes from Temporal or Kubernetes and none from this process, so all replicas agree. */

import type { Cluster } from '../../adapters/cluster.js';
import { pathOf } from '../../adapters/kubernetes/paths.js';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { messageOf } from '../../model/basics/errors.js';
import { isQuarantined } from '../../model/cluster/marks.js';
import {
  ATTRIBUTES,
  type MachineStatus,
  machineId,
  type OperationStatus,
  WORKFLOWS,
} from '../../model/operation/protocol.js';
import { isFinal, PARKED_PHASES, PHASES, STATES, type State } from '../../model/operation/vocabulary.js';
import { MATCH_STATES } from '../../model/triggers/protocol.js';
import { configuredQueue } from '../../model/upgrade/queues.js';
import { within } from '../../service/poll.js';
import { statusOf } from '../../service/reading/progress.js';
import { triggersOf } from '../../service/reading/triggers.js';
import type { Services } from '../../service/services.js';
import { type Gauges, newGauges } from './gauges.js';

/** Together they stay within Prometheus's default of 10 s for a scrape. */
const PING = 2 * SECOND;
const READING = 7 * SECOND;
/** A poll is held open for a minute. */
const POLLED_WITHIN = 2 * MINUTE;

export async function measure(services: Services): Promise<string> {
  const gauges = newGauges();
  const succeeds = (work: Promise<void>): Promise<boolean> =>
    within(READING, work, 'no answer').then(
      () => true,
      (error) => {
        services.log.warn({ error: messageOf(error) }, 'some metrics could not be read');
        return false;
      },
    );
  const temporalUp = succeeds(measureWorkers(services, gauges));
  const clusters = [...services.clusters.values()].map(async (cluster) => {
    const clusterUp = succeeds(measureNodes(cluster, gauges));
    if (await temporalUp)
      await Promise.all([measureWork, measureTriggers].map((part) => succeeds(part(services, cluster, gauges))));
    gauges.clusterUp.set({ cluster: cluster.name }, Number(await clusterUp));
  });
  await Promise.all(clusters);
  gauges.temporalUp.set(Number(await temporalUp));
  return gauges.registry.metrics();
}

async function measureWorkers({ temporal, workflows, taskQueue }: Services, gauges: Gauges): Promise<void> {
  const request = { namespace: temporal.options.namespace, taskQueue: { name: taskQueue } };
  const queue = await workflows.ask(() => temporal.workflowService.describeTaskQueue(request), PING);
  const recent = (queue?.pollers ?? []).filter(
    ({ lastAccessTime }) => Number(lastAccessTime?.seconds) * SECOND > Date.now() - POLLED_WITHIN,
  );
  gauges.workers.set({ task_queue: configuredQueue(taskQueue) }, recent.length);
}

async function measureNodes({ name, kube, cache }: Cluster, gauges: Gauges): Promise<void> {
  // A watch whose connection has died without a word looks well for minutes.
  await kube.get(pathOf('nodes'), { query: { limit: 1 }, signal: AbortSignal.timeout(READING) });
  const returned = (await cache.nodes.ready()).all().filter(isQuarantined);
  gauges.returned.set({ cluster: name }, returned.length);
}

async function measureTriggers({ workflows }: Services, cluster: Cluster, gauges: Gauges): Promise<void> {
  const { triggers, trouble } = await triggersOf(workflows, cluster);
  if (triggers.length > 0) gauges.triggersUp.set({ cluster: cluster.name }, Number(!trouble));
  for (const { name: trigger, counts } of trouble ? [] : triggers) {
    for (const state of MATCH_STATES)
      gauges.triggered.set({ cluster: cluster.name, trigger, state }, counts[state] ?? 0);
  }
}

async function measureWork(
  { temporal, workflows, operations }: Services,
  { name: cluster, gates }: Cluster,
  gauges: Gauges,
): Promise<void> {
  const ofType = (type: string): string => `${ATTRIBUTES.cluster} = '${cluster}' AND WorkflowType = '${type}'`;
  const running = `ExecutionStatus = 'Running'`;
  const [machineRuns, operationRuns, board, undelivered] = await Promise.all([
    workflows.list<MachineStatus>(ofType(WORKFLOWS.machine), running),
    workflows.list<OperationStatus>(ofType(WORKFLOWS.operation), `ExecutionStatus IN ('Running', 'Completed')`),
    operations.board(cluster),
    workflows.ask(() => temporal.workflow.count(`${ofType('notify')} AND ${running}`)),
  ]);
  const runs = [...operationRuns.values()];
  const open = await Promise.all(runs.filter((run) => run.open).map((run) => operations.find(run.operation ?? '')));
  const states = [
    ...open.map((view) => view?.state),
    ...runs.filter((run) => !run.open).map(({ status }): State => (status?.cancelled ? 'cancelled' : 'succeeded')),
  ];
  // A machine's workflow can outlive its operation's. One that is final has none any more, and one that is queued maybe none yet.
  const machines = [...machineRuns.values()].map(statusOf);
  const phases = [
    ...machines.map(({ phase }) => phase).filter((phase) => !isFinal(phase)),
    ...open
      .flatMap((view) => view?.machines ?? [])
      .filter(({ name, phase }) => isFinal(phase) || (phase === 'queued' && !machineRuns.has(machineId(cluster, name))))
      .map(({ phase }) => phase),
  ];
  for (const phase of PHASES) gauges.machines.set({ cluster, phase }, phases.filter((each) => each === phase).length);
  const now = Date.now();
  for (const phase of PARKED_PHASES) {
    const parkedAt = machines
      .filter((machine) => machine.phase === phase)
      .map(({ timeline }) => timeline.at(-1)?.[1] ?? now);
    gauges.oldestParked.set({ cluster, phase }, (now - Math.min(now, ...parkedAt)) / SECOND);
  }
  for (const { name: gate } of gates.map(({ settings }) => settings)) {
    const since = machines.flatMap((machine) => (machine.gate?.name === gate ? machine.gate.since : []));
    gauges.gated.set({ cluster, gate }, since.length);
    gauges.gateWait.set({ cluster, gate }, (now - Math.min(now, ...since)) / SECOND);
  }
  for (const state of STATES) gauges.operations.set({ cluster, state }, states.filter((each) => each === state).length);
  gauges.stuck.set({ cluster }, Object.values(board).filter(({ stuck, halted }) => stuck && !halted).length);
  gauges.breakers.set({ cluster }, Object.values(board).filter(({ halted }) => halted === 'breaker').length);
  gauges.undelivered.set({ cluster }, undelivered?.count ?? 0);
}
