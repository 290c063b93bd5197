import { batched } from '../../adapters/batched.js';
import type { Cluster } from '../../adapters/cluster.js';
import type { Etcd } from '../../adapters/drivers/driver.js';
import { pathOf, type Resource } from '../../adapters/kubernetes/paths.js';
import { slimNode, slimPod } from '../../adapters/kubernetes/slim.js';
import { answers as showsLife } from '../../adapters/life.js';
import { Outage } from '../../model/basics/errors.js';
import { isControlPlane } from '../../model/cluster/node.js';
import type { Attachment, Claim, KubeObject, Namespace, Node, Pod, Volume } from '../../model/cluster/objects.js';
import { type Evidence, peersIn } from '../../model/janitor/judge.js';
import type { Leftover, Scene } from '../../model/janitor/leftovers.js';
import type { Machine } from '../../model/machine/machine.js';
import { memberOf } from '../../model/machine/quorum.js';
import type { Inventory } from '../admission/inventory.js';
import type { Sources } from './sweep.js';

/** For one sweep. */
export function sourcesOf(cluster: Cluster, inventory: Inventory, signal: AbortSignal): Sources {
  const { cache, drivers, records } = cluster;
  const live = batched<'live', Scene>(async (callers) => {
    const scene = await liveScene(cluster, signal);
    return callers.map(() => scene);
  });
  const answers = new Map<string, ReturnType<Sources['answer']>>();
  const ask = async (machine: Machine): ReturnType<Sources['answer']> => {
    const known = machine.driver === undefined && (await records.find(machine.systemUuid));
    const driver = drivers.of(known ? drivers.assignRecorded(machine, known.labels) : machine);
    const observed = await driver.observe(machine, { signal });
    if (observed.state === 'stranger') return { from: 'stranger', detail: observed.detail };
    const detail = `${machine.name} answers on its ${driver.name} API`;
    return showsLife(driver, observed) ? { from: 'itself', detail } : undefined;
  };

  return {
    now: Date.now,
    async scene(from) {
      if (from === 'live') return live(from);
      const [kept] = await Promise.all([records.list(), cache.ready()]);
      const { nodes, pods, attachments, claims, volumes, namespaces } = cache;
      return {
        records: kept,
        nodes: nodes.all(),
        pods: pods.all(),
        attachments: attachments.all(),
        claims: claims.all(),
        volumes: volumes.all(),
        namespaces: namespaces.all(),
      };
    },
    async members(scene) {
      const peers = peersIn(scene);
      const etcd = etcdIn(cluster, scene);
      return etcd?.remove && peers.length > 0 ? etcd.members(peers, { signal }) : [];
    },
    isHeld: (name) => inventory.isHeld(cluster.name, name),
    answer(machine) {
      const answer = answers.get(machine.systemUuid) ?? ask(machine);
      answers.set(machine.systemUuid, answer);
      return answer;
    },
    remove: (leftover, evidence) => remove(cluster, leftover, evidence, signal),
  };
}

function etcdIn({ drivers }: Cluster, { nodes }: Scene): Etcd | undefined {
  return nodes
    .filter(isControlPlane)
    .map(({ metadata }) => drivers.for(metadata.labels)?.etcd)
    .find(Boolean);
}

async function liveScene({ kube, records }: Cluster, signal: AbortSignal): Promise<Scene> {
  const list = async <T>(resource: Resource, slim?: (item: T) => T): Promise<T[]> =>
    (await kube.list<T>(pathOf(resource), { signal }, slim)).items;
  const [pods, attachments, claims, volumes, namespaces] = await Promise.all([
    list<Pod>('pods', slimPod),
    list<Attachment>('volumeattachments'),
    list<Claim>('persistentvolumeclaims'),
    list<Volume>('persistentvolumes'),
    list<Namespace>('namespaces'),
  ]);
  // Last, since these two say whether the machine has come back.
  const [nodes, kept] = await Promise.all([list<Node>('nodes', slimNode), records.list()]);
  return { records: kept, nodes, pods, attachments, claims, volumes, namespaces };
}

async function remove(
  cluster: Cluster,
  leftover: Leftover,
  { scene, members }: Evidence,
  signal: AbortSignal,
): Promise<void> {
  const drop = async (resource: Resource, { metadata }: KubeObject, gracePeriodSeconds?: number): Promise<void> =>
    void (await cluster.kube.delete(pathOf(resource, metadata), metadata.uid, { signal, gracePeriodSeconds }));

  switch (leftover.kind) {
    case 'pod':
      return drop('pods', leftover.pod, 0);
    case 'attachment':
      return drop('volumeattachments', leftover.attachment);
    case 'claim':
      // The volume stays bound until its claim is gone, so a sweep that is cut short here is taken up by the next.
      await drop('persistentvolumes', leftover.volume);
      await drop('persistentvolumeclaims', leftover.claim);
      return drop('pods', leftover.pod);
    case 'etcd-member': {
      const voters = members.filter(({ healthy, learner }) => healthy && !learner);
      const survivor = peersIn(scene).find((peer) => memberOf(peer, voters));
      if (!survivor) throw new Outage('no healthy peer can remove it');
      return etcdIn(cluster, scene)?.remove?.(leftover.member.id, survivor, { signal });
    }
  }
}
