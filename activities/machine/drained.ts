/** The steps of `drain` and `undrain` that no other operation has. */
import { postEvent } from '../../adapters/kubernetes/events.js';
import { pinnedNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { drainOf, leavingDrained } from '../../model/cluster/drained.js';
import { isReady } from '../../model/cluster/node.js';
import { describeOperation } from '../../model/machine/reasons.js';
import { blocked, MET, met, waiting } from '../../model/machine/verdict.js';
import { serviceLevelIn } from '../../model/workloads/service-level.js';
import type { Step } from './context.js';
import { tidyGates } from './gates.js';

const GONE = blocked('Somebody has deleted its Node. Cancel it');

export const leaveDrained: Step<'leaveDrained'> = async (context, { service }) => {
  const { cluster, machine, operation, signal } = context;
  const node = await pinnedNode(context, 'live');
  if (!node) return GONE;
  await tidyGates(context);
  await updateNode(cluster, node, (now) => leavingDrained(now, operation.id, service), signal);
  postEvent(cluster, machine, 'Normal', 'Drained', `Drained by ${describeOperation(operation)}`);
  return MET;
};

export const awaitDrained: Step<'awaitDrained'> = async (context) => {
  const { cluster, machine, signal } = context;
  const node = await pinnedNode(context);
  if (!node) return GONE;
  if (!isReady(node) || !(await cluster.pulses.isCurrent(machine, signal)))
    return waiting('Waiting for its Node to be Ready');
  const service = serviceLevelIn(drainOf(node)?.service);
  // It need not have rebooted, so the pods that stayed on it need not have started again.
  const residents = Object.fromEntries(Object.keys(service?.residents ?? {}).map((owner) => [owner, '']));
  return met({ at: Date.now(), service: service && { ...service, residents } });
};
