import { Allowance } from '../admission/limits.js';
import { surveyOf } from '../admission/survey.js';
import { amountOf } from '../amount.js';
import type { Budget } from '../cluster-rules.js';
import { formatMs, MINUTE, SECOND, toMs } from '../duration.js';
import { nameOf } from '../kubernetes.js';
import type { EtcdMember } from '../machine.js';
import { pin, zoneOf } from '../node.js';
import type { Plan } from '../plan.js';
import type { Member } from '../protocol.js';
import { memberOf, quorumRisk } from '../quorum.js';
import type { OperationRequest } from '../request.js';
import { drains } from '../vocabulary.js';
import { choose } from './choose.js';
import { inspect } from './inspect.js';
import { Report } from './report.js';
import { RoomCheck } from './room-check.js';
import type { Situation } from './situation.js';

/** Nothing says how fast these machines boot. This is about what a server's firmware and a kubelet take. */
const ASSUMED = { boot: 2 * MINUTE, join: MINUTE };

/** A plan as far as the snapshot alone gives it. The driver's and etcd's findings are still to be added. */
export interface Draft {
  members: Member[];
  machines: Plan['machines'];
  report: Report;
  estimate: string;
}

export const isChosenBySlipway = ({ count, targetSize }: OperationRequest): boolean =>
  (count ?? targetSize) !== undefined;

export function draftPlan(situation: Situation, request: OperationRequest): Draft {
  const room = new RoomCheck(situation);
  const { choices, could } = choose(situation, request, room);
  const nodes = choices.map(({ item }) => item);
  const report = new Report();
  inspect(situation, nodes, report, isChosenBySlipway(request));
  const evicts = drains(request.kind);
  const places = evicts ? room.judge(nodes, report, could) : new Map<string, string>();

  const members = nodes.map((node) => ({
    ...pin(node),
    down: situation.isDown(node) || undefined,
    last: (evicts && situation.isFooting(node)) || undefined,
  }));
  const machines = choices.map(({ item, why }, index) => ({
    name: item.metadata.name,
    why,
    zone: zoneOf(item),
    controlPlane: members[index]?.controlPlane,
    pods: situation.podsLeaving(item).map((pod) => ({ name: nameOf(pod), to: places.get(nameOf(pod)) })),
  }));
  const pods = evicts ? nodes.flatMap((node) => situation.podsLeaving(node)) : [];
  const stopping = pods.reduce((most, { spec }) => Math.max(most, spec?.terminationGracePeriodSeconds ?? 30), 0);
  return { members, machines, report, estimate: estimate(situation, members, stopping * SECOND) };
}

export function estimate({ kind, policy }: Situation, members: readonly Member[], drainMs: number): string {
  const draining = drains(kind) ? drainMs + toMs(policy.loadBalancerDelay) : 0;
  const each =
    draining + (kind === 'join' ? 0 : ASSUMED.boot) + (kind === 'join' || kind === 'recycle' ? ASSUMED.join : 0);
  const atOnce = Math.max(1, amountOf(policy.maxParallel, members.length));
  const canary = Math.min(members.length, amountOf(policy.canary, members.length));
  const waves = Math.ceil(canary / atOnce) + Math.ceil((members.length - canary) / atOnce);
  const inEtcd = members.filter(({ controlPlane }) => controlPlane).length;
  return formatMs(each * (kind === 'delete-cluster' ? waves + Math.min(inEtcd, 1) : Math.max(waves, inEtcd)));
}

/** A budget only delays an operation, so it is a warning. */
export function judgeBudgets({ snapshot, nodes, kind }: Situation, budgets: readonly Budget[], draft: Draft): void {
  const allowance = new Allowance(surveyOf(snapshot.nodes, budgets, snapshot.now), []);
  for (const { name } of draft.members) {
    const refused = allowance.refuses({ name, labels: nodes.get(name)?.metadata.labels }, kind);
    if (refused) draft.report.add(false, 'budget', 'These cannot start yet', refused.reason, name);
  }
}

/** Members that are not healthy go first, since that can only help quorum, and the leader last, so that it hands over once. */
export function inEtcdOrder(machines: readonly Member[], etcd: readonly EtcdMember[]): Member[] {
  const rank = (machine: Member): number => {
    const member = machine.controlPlane ? memberOf(machine, etcd) : undefined;
    if (!machine.controlPlane) return 3;
    return member?.leader ? 2 : Number(member?.healthy ?? false);
  };
  return machines.toSorted((a, b) => rank(a) - rank(b));
}

/** Walks through the control-plane machines in their order, as etcd would be left by each. */
export function judgeQuorum(
  { kind }: Situation,
  machines: readonly Member[],
  etcd: readonly EtcdMember[],
  report: Report,
  fate: 'stops' | 'removed' = kind === 'reboot' ? 'stops' : 'removed',
): void {
  let left = etcd;
  for (const machine of machines.filter(({ controlPlane }) => controlPlane)) {
    const member = memberOf(machine, left);
    if (!member) continue;
    const risk = quorumRisk(left, member, fate);
    if (risk) report.add(true, 'quorum', 'etcd would not survive this', risk, machine.name);
    const others = left.filter((other) => other !== member);
    left = kind === 'scale-down' ? others : [...others, { ...member, healthy: true, learner: false }];
  }
}
