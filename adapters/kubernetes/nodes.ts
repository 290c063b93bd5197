import { Refusal } from '../../model/basics/errors.js';
import type { NodePatch } from '../../model/cluster/marks.js';
import { identityChange, systemUuidOf } from '../../model/cluster/node.js';
import type { Node, Pod } from '../../model/cluster/objects.js';
import { isPlaceholderUuid, type Machine } from '../../model/machine/machine.js';
import type { Cluster } from '../cluster.js';
import { hasCode } from './client.js';
import { pathOf } from './paths.js';
import { slimNode } from './slim.js';

const MOST_CONFLICTS = 8;

interface Target {
  cluster: Cluster;
  machine: Machine;
  signal?: AbortSignal;
}

export async function listNodes({ kube }: Cluster, signal?: AbortSignal): Promise<Node[]> {
  return (await kube.list<Node>(pathOf('nodes'), { signal }, slimNode)).items;
}

export function readNode({ kube }: Cluster, name: string, signal?: AbortSignal): Promise<Node | undefined> {
  return kube.find<Node>(pathOf('nodes', { name }), { signal });
}

/** The Node of that name, whoever it is now. The cache is believed only where it shows the pinned machine. */
export async function nodeNamed(
  { cluster, machine, signal }: Target,
  from: 'cache' | 'live',
): Promise<Node | undefined> {
  const cached = from === 'cache' ? (await cluster.cache.nodes.ready()).get(machine.name) : undefined;
  return cached && !identityChange(machine, cached) ? cached : readNode(cluster, machine.name, signal);
}

/** The machine's own Node, or `undefined` if it is gone. Throws where another has taken its name. */
export async function pinnedNode(target: Target, from: 'cache' | 'live' = 'cache'): Promise<Node | undefined> {
  const node = await nodeNamed(target, from);
  const change = node && identityChange(target.machine, node);
  if (!change) return node;
  throw new Refusal(
    `The Node ${target.machine.name} is not the one that was pinned: ${change}. It is left alone. ` +
      'Send retry if it is the same machine, else cancel',
  );
}

/** As `pinnedNode`, for clean-up: a Node that has taken the name is none of Slipway's business. */
export async function ownNode(target: Target): Promise<Node | undefined> {
  const node = await nodeNamed(target, 'live');
  return node?.metadata.uid === target.machine.nodeUid && !identityChange(target.machine, node) ? node : undefined;
}

/** The Nodes that have the machine's system UUID, other than the one that was pinned. */
export async function otherNodes({ cluster, machine }: Target, from: 'cache' | 'live'): Promise<Node[]> {
  if (isPlaceholderUuid(machine.systemUuid)) return [];
  const nodes =
    from === 'live' ? await cluster.live.nodes() : (await cluster.cache.nodes.ready()).by('uuid', machine.systemUuid);
  return nodes.filter((node) => systemUuidOf(node) === machine.systemUuid && node.metadata.uid !== machine.nodeUid);
}

/** The pods of every Node with the machine's system UUID, read live. */
export async function podsOfMachine(target: Target): Promise<Pod[]> {
  const names = [target.machine.name, ...(await otherNodes(target, 'live')).map(({ metadata }) => metadata.name)];
  return (await Promise.all([...new Set(names)].map(target.cluster.live.podsOn))).flat();
}

/**
 * Patches a Node, with what it looked like as the precondition, and starts again if it has changed. Resolves with the
 * Node as it then is, or `undefined` if it has been deleted or replaced.
 */
export async function updateNode(
  cluster: Cluster,
  seen: Node,
  patchFor: (node: Node) => NodePatch | undefined,
  signal?: AbortSignal,
): Promise<Node | undefined> {
  const { name, uid } = seen.metadata;
  let node: Node | undefined = seen;
  for (let conflicts = 0; node?.metadata.uid === uid; conflicts++) {
    const patch = patchFor(node);
    if (!patch) return node;
    try {
      return await cluster.kube.patch<Node>(pathOf('nodes', { name }), patch, { signal });
    } catch (error) {
      if (!hasCode(error, 404, 409) || conflicts >= MOST_CONFLICTS) throw error;
      node = await readNode(cluster, name, signal);
    }
  }
  return undefined;
}

/** Resolves with the finalizers that keep it. */
export async function deleteNode({ cluster, machine, signal }: Target): Promise<string[]> {
  // The kubelet of another machine with this name takes the Node over, UID and all.
  const seen = cluster.cache.nodes.get(machine.name);
  if (seen?.metadata.uid === machine.nodeUid && identityChange(machine, seen)) return [];
  return cluster.kube.delete(pathOf('nodes', { name: machine.name }), machine.nodeUid, { signal });
}
