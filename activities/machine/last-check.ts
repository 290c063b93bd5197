/** What is checked, on live reads, just before the point of no return. */

import { driverOf } from '../../adapters/drivers/assignment.js';
import { pinnedNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { toMs } from '../../model/basics/duration.js';
import { volumesToDetach } from '../../model/cluster/attachments.js';
import { USUAL_DELAY } from '../../model/cluster/balancers.js';
import { marking, marksOf } from '../../model/cluster/marks.js';
import { bootIdOf, holdOn, installIdOf, isReady } from '../../model/cluster/node.js';
import type { Attachment, Node, Pod } from '../../model/cluster/objects.js';
import { isTerminating, mustLeave, namesOf } from '../../model/cluster/pod.js';
import type { Observation } from '../../model/machine/machine.js';
import { notClean } from '../../model/machine/reasons.js';
import { recordOf } from '../../model/machine/record.js';
import type { Baseline, Evacuating } from '../../model/machine/steps.js';
import { blocked, CLEARED, met, type Obstacle, type Verdict, waiting } from '../../model/machine/verdict.js';
import { comesBack, deletesCluster, destroys, drains } from '../../model/operation/kinds.js';
import { ownerOf } from '../../model/workloads/residents.js';
import { serviceLevelOf } from '../../model/workloads/service-level.js';
import { type Context, callOf, observe, obstacleIn, type Step } from './context.js';
import { gracedData, guardsData, localDataOn, refuseDataLoss } from './data.js';
import { CANNOT_DRAIN, type Drained } from './drain.js';
import { pinMember } from './etcd.js';
import { gatesAt } from './gates.js';
import { noSignOfLife, wrongMachine } from './presence.js';
import { stillShort } from './reschedule.js';

type Left = Pick<Baseline, 'undrained' | 'staying'>;

const SOON = { clock: 'lastCheck' } as const;

/** It notes the boot that the reset is meant for, and saves the machine record. */
export async function lastCheck(context: Context<Evacuating>, drained: Drained & Left): Promise<Verdict<Baseline>> {
  const { cluster, machine, operation, memory } = context;
  const seen = drained.node ?? (await pinnedNode(context));
  const hold = holdIn(seen);
  const held = hold ?? (drained.node && (await awaitTime(context, drained.node)));
  const gated = held ?? (await gatesAt(context, 'before-reset', seen));
  memory.keptBy = hold ? 'hold' : gated?.is === 'stuck' ? 'gate' : undefined;
  if (gated) return gated;

  const [observed, pods] = await Promise.all([observe(context), cluster.live.podsOn(machine.name)]);
  if (observed.state === 'silent') return unanswered(context, observed.detail);
  memory.silentSince = undefined;
  const runs = observed.state === 'running';
  if (
    observed.state === 'released' &&
    drained.node &&
    isReady(drained.node) &&
    (await cluster.pulses.isCurrent(machine, context.signal))
  ) {
    return waiting('Its manager says that it is released, and yet its Node is Ready and its Lease current', SOON);
  }
  const obstacle = unfit(observed) ?? (runs && (await objectionToReset(context, seen, pods, drained)));
  if (obstacle) return typeof obstacle === 'string' ? waiting(obstacle, SOON) : obstacle;
  const member = machine.controlPlane ? await pinMember(context) : {};
  if ('is' in member) return member.is === 'waiting' ? { ...member, ...SOON } : member;
  const staying = runs ? pods.filter((pod) => mustLeave(pod) && drained.staying.includes(ownerOf(pod))) : [];
  for (const pod of staying) {
    const wish = { pod, operation: operation.id, dry: context.parked, inPlace: true };
    const refusal = await cluster.replicas.objection(wish, cluster.cache.budgetsOver(pod));
    if (refusal) return waiting(`${refusal.text}. It would go down with the machine`, { urgent: true });
  }
  if (context.parked) return CLEARED;

  if (destroys(operation.kind)) {
    const driver = driverOf(context);
    // An instance that another has terminated still tells, for a while, where its replacement will come from.
    const saved = runs || driver.effect === 'terminates' ? await driver.backup?.(machine, callOf(context)) : undefined;
    const needsIt = runs && driver.backup && driver.join && comesBack(operation.kind);
    if (needsIt && saved === undefined && (await cluster.records.saved(machine.systemUuid)) === undefined)
      return blocked('Its settings cannot be read and none are saved, so it could not join again after a reset');
    await cluster.records.write(recordOf(context, 'resetting', seen), saved);
  }
  // The patch holds only if the Node is still as it was judged, so a hold that is set a moment before is not missed.
  const objectionTo = (node: Node): Obstacle | undefined =>
    holdIn(node) ?? (runs && !node.spec?.unschedulable ? waiting(UNCORDONED, SOON) : undefined);
  const seal = (node: Node) =>
    objectionTo(node) ? undefined : marking(node, operation.id, { cordoned: true, sealed: true });
  const node = seen && (await updateNode(cluster, seen, seal, context.signal));
  const late = node ? objectionTo(node) : seen && waiting('Its Node has just been deleted', SOON);
  if (late) return late;

  if (runs && drained.undrained)
    context.notes.push(`${CANNOT_DRAIN}. The reset will stop its pods, as onDeadKubelet says`);
  if (staying.length > 0) {
    context.notes.push(
      `${namesOf(staying)} is made again on it after each eviction, and so goes down with the machine`,
    );
  }
  const undrained = drained.undrained || !runs || undefined;
  const { displaced = [], drainedAt = 0 } = (node && marksOf(node)) ?? {};
  const short = stillShort(cluster, displaced, drainedAt, memory.emptyAt ?? 0).map(({ entry }) => entry);
  const awaited = short.filter(({ pinned }) => !(pinned && destroys(operation.kind)));
  return met({
    ...member,
    at: Date.now(),
    bootId: runs ? observed.bootId : undefined,
    nodeBootId: bootIdOf(node),
    installId: installIdOf(node),
    undrained,
    staying: drained.staying,
    // Under a dead kubelet every pod was unready, which says nothing about what the machine can do.
    service: node && !undrained && comesBack(operation.kind) ? serviceLevelOf(node, pods, awaited) : undefined,
  });
}

/** For a machine that is not drained: one that joins is in no cluster, and a cluster that is deleted may have no API. */
export const checkMachine: Step<'checkMachine'> = async (context) => {
  const { kind } = context.operation;
  if (drains(kind)) return blocked(`A ${kind} takes a machine that is in service, and its runbook has not drained it`);
  if (deletesCluster(kind)) {
    const node = await pinnedNode(context, 'live').catch(obstacleIn);
    const unread = node && 'is' in node;
    if (unread && (context.memory.held || node.is === 'stuck')) return node;
    const held = unread ? undefined : holdIn(node);
    context.memory.held = held && true;
    if (held) return held;
  }
  const gated = await gatesAt(context, 'before-reset', context.cluster.cache.nodes.get(context.machine.name));
  if (gated) return gated;
  const observed = await observe(context);
  const bootId = observed.state === 'running' ? observed.bootId : undefined;
  const { unclean, replaces } = context.machine;
  const dirty = (unclean || replaces) && observed.state === 'running' && notClean(context.machine, observed);
  if (dirty) return blocked(dirty);
  return unfit(observed, {}) ?? (context.parked ? CLEARED : met({ at: Date.now(), bootId }));
};

const UNCORDONED = 'Somebody uncordoned it after the drain';

/** What has come to the machine since its drain, or the data that a wipe would take. `pods` are read live. */
export async function objectionToReset(context: Context, node: Node | undefined, pods: Pod[], left: Left) {
  const { cluster, machine, operation } = context;
  const late = latePods(pods, left);
  if (late.length > 0) return `${namesOf(late)} arrived after the drain`;
  if (node && !node.spec?.unschedulable) return UNCORDONED;
  const call = { ...callOf(context), disposablePaths: operation.policy.disposablePaths };
  const [attachments, data, own] = await Promise.all([
    left.undrained ? [] : cluster.live.attachments(),
    node && guardsData(context) ? localDataOn(context, node, pods, 'live') : [],
    guardsData(context) ? driverOf(context).localData?.(machine, call) : [],
  ]);
  const [attached] = stillAttached(context, left.staying ?? [], pods, attachments);
  if (attached) return `The volume ${attached} is still attached`;
  return refuseDataLoss(context, [...data, ...(own ?? []).map((what) => ({ what }))]);
}

export const latePods = (pods: Pod[], { staying = [], undrained }: Left): Pod[] =>
  pods.filter((pod) => mustLeave(pod) && !staying.includes(ownerOf(pod)) && !(undrained && isTerminating(pod)));

export function stillAttached(
  { cluster, machine }: Context,
  staying: string[],
  pods?: Pod[],
  all?: Attachment[],
): string[] {
  const { cache } = cluster;
  const own = all?.filter(({ spec }) => spec.nodeName === machine.name) ?? cache.attachments.by('node', machine.name);
  const left = (pods ?? cache.pods.by('node', machine.name)).filter((pod) => latePods([pod], { staying }).length === 0);
  return volumesToDetach(own, left, (name) => cache.claims.get(name));
}

/** Data that may be lost still gets its grace, and a load balancer the time to notice that the Node has left. */
async function awaitTime(context: Context, node: Node): Promise<Obstacle | undefined> {
  const { kind, policy } = context.operation;
  const { drainedAt = 0, outOfBalancers } = marksOf(node) ?? {};
  const graced = destroys(kind) && policy.allowDataLoss && (await gracedData(context, node, drainedAt));
  if (graced) return waiting(`It holds ${graced.text}`, { clock: 'stopped', slow: true, graceUntil: graced.until });

  if (policy.loadBalancerDelay !== undefined || !outOfBalancers || Date.now() >= drainedAt + toMs(USUAL_DELAY)) return;
  const services = (await context.cluster.cache.services.ifReadable())?.by('entrance', 'every Node');
  const whose = services ? ` of ${namesOf(services)}` : ', since Services may not be read,';
  const reason = `Waiting for the load balancers${whose} to let go, ${USUAL_DELAY} after it left them (loadBalancerDelay)`;
  return services?.length === 0 ? undefined : waiting(reason, { clock: 'stopped' });
}

export function holdIn(node: Node | undefined): Obstacle | undefined {
  const hold = node && holdOn(node);
  return hold === undefined ? undefined : blocked(`Its Node is held by ${hold}. It goes on once that is removed`);
}

function unfit(observed: Observation, how: Partial<typeof SOON> = SOON): Obstacle | undefined {
  if (observed.state === 'running' || observed.state === 'released') return undefined;
  if (observed.state === 'stranger') return wrongMachine(observed.detail);
  if (observed.state === 'off' || observed.state === 'silent') return noSignOfLife(observed);
  return waiting(`Something else is at work on it: ${observed.detail}`, { ...how, urgent: true });
}

/** A Lease outlives its machine for a while. Only one that is renewed shows that the way to the machine is at fault. */
async function unanswered(
  { cluster, machine, memory, signal }: Context<Evacuating>,
  detail: string,
): Promise<Obstacle> {
  memory.silentSince ??= Date.now();
  const { renewedAt, heardAt = 0 } = await cluster.pulses.read(machine, signal);
  const clock = Math.max(renewedAt, heardAt) > memory.silentSince ? 'refused' : 'stopped';
  return waiting(`Its Node Lease is current, but its management API does not answer: ${detail}`, { clock });
}
