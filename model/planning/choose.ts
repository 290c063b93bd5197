import { counted, listSome } from '../finding.js';
import type { Labels, Node } from '../kubernetes.js';
import { meets } from '../matching.js';
import { holdOn, isClosedByOthers, isControlPlane, isExemptFromScaleDown, managerOf, zoneOf } from '../node.js';
import { NoSuchMachine } from '../plan.js';
import { protectionOf } from '../pod.js';
import { lastingObjection } from '../refusals.js';
import { MOST_MACHINES, type OperationRequest } from '../request.js';
import { parseSelector } from '../selector.js';
import { identityTrouble, isServer } from './inspect.js';
import type { RoomCheck } from './room-check.js';
import { groupBy, type Situation } from './situation.js';

export interface Choice<T = Node> {
  item: T;
  why: string;
}

/** In the order in which Slipway takes machines. The last is taken only so that the plan can say what is wrong. */
const TIERS = [
  'It is down',
  'It has no pods to move',
  'Its zone has the most machines, and it has the fewest pods there',
  'No machine that is easier to drain is left',
  'No machine that could go is left',
] as const;

export function selectedBy({ selector }: OperationRequest): (labels: Labels | undefined) => boolean {
  const requirements = selector === undefined ? [] : parseSelector(selector);
  return (labels = {}) => requirements?.every((requirement) => meets(labels, requirement)) ?? false;
}

export function namedIn<T>(names: string[], known: Map<string, T>, what: string): Choice<T>[] {
  const missing = names.filter((name) => !known.has(name));
  if (missing.length > 0) throw new NoSuchMachine(`There is no ${what} named ${listSome(missing, 10)}`);
  return names.map((name) => ({ item: known.get(name) as T, why: 'The request names it' }));
}

export function withinLimit<T>(items: T[]): T[] {
  if (items.length <= MOST_MACHINES) return items;
  throw new NoSuchMachine(`That is ${items.length} machines, and one operation takes at most ${MOST_MACHINES}`);
}

export function choose(situation: Situation, request: OperationRequest, room: RoomCheck): Choice[] {
  const { nodes } = situation.snapshot;
  if (request.kind === 'delete-cluster')
    return withinLimit(nodes.map((item) => ({ item, why: 'The cluster is being deleted' })));
  if (request.machines)
    return namedIn(request.machines, new Map(nodes.map((node) => [node.metadata.name, node])), 'Node');

  const selects = selectedBy(request);
  const pool = nodes.filter((node) => !isControlPlane(node) && selects(node.metadata.labels));
  const where =
    request.selector === undefined ? 'The cluster has' : `The selector ${JSON.stringify(request.selector)} matches`;
  if (pool.length < (request.count ?? 1)) {
    throw new NoSuchMachine(
      `${where} ${counted(pool.length, 'worker')}${request.count ? `, not ${request.count}` : ''}`,
    );
  }
  const staying = pool.filter((node) => !situation.isLeaving(node));
  const count = request.targetSize === undefined ? request.count : Math.max(0, staying.length - request.targetSize);
  if (count === undefined) return withinLimit(pool.map((item) => ({ item, why: 'The selector matches it' })));

  const tiers = rank(situation, pool);
  const easiest = pick(tiers, staying, count, () => true);
  if (request.kind !== 'scale-down' || room.fitTogether(easiest.map(({ item }) => item))) return withinLimit(easiest);
  const fitting = pick(tiers, staying, count, room.oneByOne());
  return withinLimit(fitting.length === count ? fitting : topUp(fitting, easiest, count));
}

/** With too few that fit, the plan still shows as many as were asked for, and is refused with `no-room`. */
function topUp(fitting: Choice[], others: Choice[], count: number): Choice[] {
  const taken = new Set(fitting.map(({ item }) => item));
  return [...fitting, ...others.filter(({ item }) => !taken.has(item))].slice(0, count);
}

function rank(situation: Situation, pool: Node[]): Node[][] {
  const { policy, snapshot, kind } = situation;
  const tierOf = (node: Node): number => {
    const data = kind !== 'reboot' && situation.dataOnlyOn(node).length > 0;
    const barred =
      situation.holdOn(node) || managerOf(node) || identityTrouble(situation, node) || isServer(situation, node);
    if (barred || (data && !policy.allowDataLoss) || (kind === 'scale-down' && isExemptFromScaleDown(node))) return 4;
    if (data || holdOn(node) !== undefined) return 3;
    if (situation.isDown(node)) return 0;
    const pods = situation.podsLeaving(node);
    const held = pods.some(
      (pod) => protectionOf(pod, snapshot.now) || lastingObjection(pod, situation.budgetsOver(pod)),
    );
    if (held || situation.isFooting(node)) return 3;
    return pods.length === 0 ? 1 : 2;
  };
  const ranked = pool.map((node) => ({
    node,
    tier: tierOf(node),
    cost: isClosedByOthers(node) ? -1 : situation.podsLeaving(node).length,
  }));
  ranked.sort((a, b) => a.cost - b.cost || (a.node.metadata.name < b.node.metadata.name ? 1 : -1));
  return TIERS.map((_, index) => ranked.filter(({ tier }) => tier === index).map(({ node }) => node));
}

/** Tier by tier, always from the zone that has the most machines left. */
function pick(tiers: Node[][], staying: Node[], count: number, fits: (node: Node) => boolean): Choice[] {
  const zone = (node: Node): string => zoneOf(node) ?? '';
  const left = new Map([...groupBy(staying, zone)].map(([name, nodes]) => [name, nodes.length]));
  const chosen: Choice[] = [];
  for (const [index, tier] of tiers.entries()) {
    const queues = groupBy(tier.toReversed(), zone);
    while (chosen.length < count && queues.size > 0) {
      const [name, queue] = [...queues].reduce((a, b) => ((left.get(b[0]) ?? 0) > (left.get(a[0]) ?? 0) ? b : a));
      const node = queue.pop();
      if (queue.length === 0) queues.delete(name);
      if (!node || !fits(node)) continue;
      chosen.push({ item: node, why: TIERS[index] ?? '' });
      left.set(name, (left.get(name) ?? 0) - 1);
    }
  }
  return chosen;
}
