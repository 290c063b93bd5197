/** The two commands that stop a machine. Each is sent only while it runs on the recorded boot, and only proof ends it. */

import { driverOf } from '../../adapters/drivers/assignment.js';
import { deleteNode, otherNodes, pinnedNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { SECOND } from '../../model/basics/duration.js';
import { listSome } from '../../model/basics/finding.js';
import { marking } from '../../model/cluster/marks.js';
import { bootIdOf, installIdOf } from '../../model/cluster/node.js';
import { type Node, nameOf } from '../../model/cluster/objects.js';
import { mustLeave } from '../../model/cluster/pod.js';
import type { Observation } from '../../model/machine/machine.js';
import { awaitingProof, NO_CONFIG } from '../../model/machine/reasons.js';
import type { Baseline, Released, Resetting } from '../../model/machine/steps.js';
import { blocked, failed, MET, met, type Obstacle, type Verdict, waiting } from '../../model/machine/verdict.js';
import { comesBack, deletesCluster, destroys, traitsOf } from '../../model/operation/kinds.js';
import {
  type Context,
  commandOf,
  failAsBefore,
  failureOf,
  isDue,
  observe,
  obstacleIn,
  type Step,
  send,
} from './context.js';
import { awaitMemberGone, lateQuorumObstacle } from './etcd.js';
import { gatesAt } from './gates.js';
import { latePods, objectionToReset, stillAttached } from './last-check.js';
import { wrongMachine } from './presence.js';

/** The last check's live reads serve for a call that follows them this closely, unless the cache shows a change. */
const CHECK_HOLDS_FOR = 10 * SECOND;

export const release: Step<'release'> = async (context, before) => {
  const { cluster, machine, operation, memory } = context;
  const { effect } = driverOf(context);
  if (!effect) return blocked('Its driver has no release');
  if (effect !== 'powers-off' && !destroys(operation.kind)) {
    return blocked(`A ${operation.kind} destroys nothing, and this driver's release ${effect} the machine`);
  }
  const observed = await observe(context);
  if (observed.state === 'released') {
    const gone = observed.unproven ? await dropped(context, observed.unproven) : met({ proven: true });
    return gone.is === 'met' ? ((await awaitMemberGone(context, before)) ?? gone) : gone;
  }

  const node = deletesCluster(operation.kind) ? undefined : nodeOnNewBoot(context, before);
  if (node && observed.state !== 'busy' && observed.state !== 'queued') return cameBack(context, node, before);
  if (isOnNewBoot(observed, before)) {
    // Its Node tells whether it was wiped, once its kubelet has started.
    if (deletesCluster(operation.kind) || !before.installId) return failed(UNWIPED);
    return waiting('It runs a system on a new boot, and its kubelet has not said whether that is unwiped', {
      urgent: true,
    });
  }
  const silent = observed.state === 'silent' || observed.state === 'off';
  if (silent && machine.unproven && memory.accepted) {
    const advice = 'It has accepted the reset, and is out of reach. Send retry with its new address';
    if (comesBack(operation.kind)) return waiting(advice, { clock: 'queued' });
    const stopped = deletesCluster(operation.kind) || !(await cluster.pulses.isCurrent(machine, context.signal));
    // Pods that it could not stop may be freed only on proof.
    if (stopped && !before.undrained) return met({ proven: false });
  }

  const obstacle = await drive(context, 'release', observed, before);
  // Controllers and termination handlers hear of it at once, but not of a call that was refused.
  const begun = memory.accepted || observed.state === 'busy' || observed.state === 'queued';
  if (effect === 'terminates' && begun && !memory.nodeDeleted && !before.undrained && !deletesCluster(operation.kind)) {
    await deleteNode(context);
    memory.nodeDeleted = true;
  }
  return obstacle;
};

export const reboot: Step<'reboot'> = async (context, before) => {
  const observed = await observe(context);
  if (observed.state === 'released') return failed(NO_CONFIG);
  const isBack = isOnNewBoot(observed, before) || (observed.state === 'running' && nodeOnNewBoot(context, before));
  return isBack ? MET : drive(context, 'reboot', observed, before);
};

export const isOnNewBoot = (observed: Observation, { bootId }: Baseline): boolean =>
  observed.state === 'running' && observed.bootId !== undefined && bootId !== undefined && observed.bootId !== bootId;

/** Under any name. The old Node can still look Ready from the boot that was reset, or from the one before that. */
export function nodeOnNewBoot({ cluster, machine }: Context, { bootId, nodeBootId }: Baseline): Node | undefined {
  if (!nodeBootId) return undefined;
  const nodes = cluster.cache.nodes.by('uuid', machine.systemUuid);
  return nodes.find((node) => ![bootId, nodeBootId, undefined].includes(bootIdOf(node)));
}

export const isWiped = (node: Node, { installId }: Baseline): boolean =>
  installId !== undefined && ![installId, undefined].includes(installIdOf(node));

const UNWIPED =
  'It came back unwiped: it runs its old system on a new boot, and stays cordoned. Send retry to reset it again';

async function cameBack(context: Context, node: Node, before: Baseline): Promise<Verdict<Released>> {
  const wiped = driverOf(context).effect === 'wipes' && isWiped(node, before);
  if (wiped && comesBack(context.operation.kind)) {
    context.notes.push('It was wiped, and has found its config again by itself');
    return met({ proven: true });
  }
  await close(context, node);
  if (!wiped) return failed(UNWIPED);
  const advice = 'Take away where it gets that from, such as its user data or talos.config=, then send retry';
  return blocked(`It was wiped, and has found its config again. It is back as ${nameOf(node)}, cordoned. ${advice}`);
}

async function close({ cluster, operation, name, signal }: Context, node: Node): Promise<void> {
  await updateNode(
    cluster,
    node,
    (node) => marking(node, operation.id, { cordoned: true, sealed: true, heldAs: name }),
    signal,
  );
}

/** A machine that its manager has dropped is gone, unless it still holds something that only a fence may free. */
async function dropped(context: Context, how: string): Promise<Verdict<Released>> {
  const { cluster, machine, operation } = context;
  const doubt = `${how}, which proves neither a wipe nor that it is off`;
  if (!deletesCluster(operation.kind)) {
    await cluster.cache.ready();
    const pods = (await cluster.live.podsOn(machine.name)).filter(mustLeave);
    const held = listSome([...pods.map(nameOf), ...stillAttached(context, [])]);
    if (held) return failed(`${doubt}, and it still holds ${held}. Make sure that it is off, then send forceRemove`);
  }
  context.notes.push(doubt);
  return met({ proven: false });
}

/** What to do while there is no proof. */
async function drive(context: Context<Resetting>, verb: 'release' | 'reboot', observed: Observation, before: Baseline) {
  const { memory } = context;
  memory.queued = observed.state === 'queued' || undefined;
  if (observed.state === 'running') return failureOf(context, verb, observed) ?? ask(context, verb, before);
  if (observed.state === 'queued') return queued(context, observed.detail);
  // Once its address is given up, another machine may be handed it. That says nothing of this one.
  if (observed.state === 'stranger' && !memory.accepted) return wrongMachine(observed.detail);
  memory.wentSilent ||= observed.state === 'silent' || observed.state === 'off';
  const reason = `${awaitingProof(context.operation)}: ${'detail' in observed ? observed.detail : 'its power is off'}`;
  return waiting(reason, observed.state === 'stranger' ? { urgent: true } : { asExpected: true });
}

async function ask(context: Context<Resetting>, verb: 'release' | 'reboot', before: Baseline): Promise<Obstacle> {
  const { machine, operation, memory, parked } = context;
  if (memory.takenBack) return blocked(TAKEN_BACK);
  const ignored = waiting(`${awaitingProof(operation)}: it was asked, and still runs on the same boot`);
  if (memory.askedAt !== undefined) {
    if (!isDue(memory.askedAt)) {
      failAsBefore(memory);
      return { ...ignored, asExpected: !isDue(before.at) };
    }
    // One that ignored every call until its timeout is not wiped by surprise weeks later.
    if (parked && memory.accepted && !memory.wentSilent) return ignored;
    // Without a boot id from the driver, a quick reboot looks like none until the kubelet reports.
    if (verb === 'reboot' && before.bootId === undefined && memory.accepted) return ignored;
  }
  const obstacle = deletesCluster(operation.kind) ? undefined : await checkBeforeCall(context, before);
  if (obstacle) return obstacle;

  memory.wentSilent = undefined;
  await send(memory, () =>
    driverOf(context)[verb]?.(
      machine,
      commandOf(context, verb, { bootId: before.bootId, firstSentAt: memory.firstSentAt }),
    ),
  );
  // That is all that will ever be known of it, and a note takes it to the workflow at once.
  if (machine.unproven) context.notes.push('It accepted the reset');
  return waiting(awaitingProof(operation), { asExpected: true });
}

export async function checkBeforeCall(context: Context<Resetting>, before: Baseline): Promise<Obstacle | undefined> {
  const { cluster, machine, memory } = context;
  const risk = machine.controlPlane && (await lateQuorumObstacle(context, { before }));
  if (risk) return risk;
  const refuse = (why: string): Obstacle => blocked(`${why}, so it gets no reset. Send retry to drain it again`);
  const fresh = Date.now() - before.at < CHECK_HOLDS_FOR && memory.askedAt === undefined;
  const cached = await pinnedNode(context);
  // After the first call, or once it has left etcd, the machine's own state may be what closes a gate.
  const gated =
    !fresh &&
    !(machine.controlPlane && traitsOf(context.operation.kind).member === 'removed') &&
    memory.firstSentAt === undefined &&
    !before.installed &&
    (await gatesAt(context, 'before-reset', cached, { again: true }));
  if (gated) return gated;
  const [other] = await otherNodes(context, fresh ? 'cache' : 'live');
  if (other) {
    await close(context, other);
    return refuse(`It has registered again as ${nameOf(other)}, which may run pods`);
  }
  // A scheduler that has lost its API server for a while can bind a pod to a Node that is cordoned.
  const pods = (await cluster.cache.ready()).pods.by('node', machine.name);
  if (fresh && latePods(pods, before).length === 0 && cached?.spec?.unschedulable) return undefined;
  const [node, live] = await Promise.all([pinnedNode(context, 'live'), cluster.live.podsOn(machine.name)]);
  const objection = await objectionToReset(context, node, live, before);
  return typeof objection === 'string' ? refuse(objection) : objection;
}

const TAKEN_BACK = 'Its manager did not begin in time, so the release was taken back. Send retry';

/** A control-plane machine must not be removed by its manager at some later time, when nobody has judged quorum. */
async function queued(context: Context<Resetting>, detail: string): Promise<Obstacle> {
  const { machine, parked, memory, operation } = context;
  const withdraws = parked && machine.controlPlane && !deletesCluster(operation.kind);
  const outcome = withdraws && (await takeBack(context).catch(obstacleIn));
  if (outcome === true) {
    Object.assign(memory, { takenBack: true, queued: undefined });
    return blocked(`${TAKEN_BACK}. ${detail}`);
  }
  const trouble = outcome ? `. The release could not be taken back yet. ${outcome.reason}` : '';
  return waiting(`Waiting for its manager: ${detail}${trouble}`, { clock: 'queued' });
}

export async function takeBack(context: Context): Promise<boolean> {
  const { cluster, machine } = context;
  const saved = driverOf(context).withdraw && (await cluster.records.saved(machine.systemUuid));
  return (await driverOf(context).withdraw?.(machine, commandOf(context, 'withdraw', { saved }))) ?? false;
}
