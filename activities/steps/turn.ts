import { LRUCache } from 'lru-cache';
import { SECOND } from '../../model/duration.js';
import { listSome } from '../../model/finding.js';
import { nameOf } from '../../model/kubernetes.js';
import { DONE, type Verdict, waiting } from '../../model/look.js';
import { marksOf } from '../../model/marks.js';
import { isReady } from '../../model/node.js';
import { type Homeless, Room } from '../../model/placement/room.js';
import { pinnedPods } from '../../model/planning/pinned.js';
import { isFooting, needsPlace } from '../../model/pod.js';
import { comesBack } from '../../model/vocabulary.js';
import type { Cluster } from '../cluster.js';
import { batched } from '../kubernetes/live.js';
import { presenceOf } from '../life.js';
import type { Visit } from '../visit.js';
import { quorumObstacle } from './etcd.js';

/** By Node UID: machines that have passed, and whose drain the cache does not show yet. */
const justPassed = new LRUCache<string, true>({ max: 10_000, ttl: 5 * SECOND });
const desks = new WeakMap<Cluster, (visit: Visit) => Promise<Homeless[]>>();

/** The plan may be hours old by a machine's turn, so room and quorum are judged again before its cordon. */
export async function checkTurn(visit: Visit): Promise<Verdict> {
  const { cluster, machine } = visit;
  await cluster.cache.ready();
  const presence = await presenceOf(visit);
  if (presence.is === 'released') return DONE;
  if (presence.is !== 'present') return presence;

  const risk = machine.controlPlane && (await quorumObstacle(visit));
  if (risk) return risk;
  const hasPods = cluster.cache.pods.by('node', machine.name).some(needsPlace);
  if (!hasPods || !isReady(presence.node)) return DONE;

  const desk = desks.get(cluster) ?? batched<Visit, Homeless[]>(async (visits) => findRoom(cluster, visits));
  desks.set(cluster, desk);
  const homeless = (await desk(visit)).map(({ pod, why }) => `${pod} (${why})`);
  return homeless.length === 0
    ? DONE
    : waiting(`no-room: there is no place for ${listSome(homeless, 3)}`, { urgent: true });
}

/** Machines that ask together are judged one after another, on top of those that are draining. */
function findRoom(cluster: Cluster, visits: readonly Visit[]): Homeless[][] {
  const layout = cluster.cache.layout();
  const asking = new Set(visits.map(({ machine }) => machine.name));
  const draining = layout.nodes.filter((node) => marksOf(node)?.drainedAt || justPassed.has(node.metadata.uid));
  const room = new Room(layout, { moves: needsPlace });
  room.remove(draining.map(({ metadata }) => metadata.name).filter((name) => !asking.has(name)));

  return visits.map(({ machine, operation: { kind, policy }, parked }) => {
    const pods = cluster.cache.pods.by('node', machine.name);
    let { homeless } = room.tryRemove(machine.name);
    if (homeless.length === 0) {
      if (!parked) justPassed.set(machine.nodeUid, true);
      return homeless;
    }
    if (comesBack(kind) || policy.allowDataLoss) {
      const stranded = pods.filter((pod) => homeless.some(({ pod: name }) => name === nameOf(pod)));
      const pinned = pinnedPods(layout, machine.name, stranded);
      homeless = homeless.filter(({ pod }) => !pinned.has(pod));
    }
    const footing = new Set(pods.filter(isFooting).map(nameOf));
    if (policy.onNoRoom === 'proceed') homeless = homeless.filter(({ pod }) => footing.has(pod));
    if (homeless.length === 0) room.remove([machine.name]);
    return homeless;
  });
}
