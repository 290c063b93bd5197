/** What is done for an operation's Nodes as a whole. */

import type { Cluster } from '../../adapters/cluster.js';
import { KubeError } from '../../adapters/kubernetes/client.js';
import { createHome } from '../../adapters/kubernetes/home.js';
import { dropLedgers } from '../../adapters/kubernetes/ledger.js';
import { listNodes, readNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { messageOf } from '../../model/basics/errors.js';
import { HOME_NAMESPACE, holderOf, marking, marksOf, unmarking } from '../../model/cluster/marks.js';
import type { Labels, Node } from '../../model/cluster/objects.js';
import { comesBack, deletesCluster, type Kind } from '../../model/operation/kinds.js';
import { obstacleIn } from '../machine/context.js';

export interface Job {
  cluster: string;
  id: string;
  kind: Kind;
}

/**
 * Closes every machine of a scale-down before any is drained, so that no pod moves twice. Machines that come back get
 * a soft taint instead, since pods must be able to move to them. A Node that refuses holds up no other: its own drain
 * tries again and reports it.
 */
export async function markAll(
  cluster: Cluster,
  { id, kind }: Job,
  machines: { name: string; nodeUid: string }[],
): Promise<void> {
  const wanted = comesBack(kind) ? { queued: true } : { cordoned: true, leaving: true };
  const mark = async ({ name, nodeUid }: { name: string; nodeUid: string }): Promise<void> => {
    const cached = cluster.cache.nodes.get(name);
    const node = cached?.metadata.uid === nodeUid ? cached : await readNode(cluster, name);
    // A machine may be cancelled and taken by another operation while this is under way.
    const patchFor = (node: Node) => ((holderOf(node) ?? id) === id ? marking(node, id, wanted) : undefined);
    if (node?.metadata.uid === nodeUid) await updateNode(cluster, node, patchFor);
  };
  // Or the first drains would each find it missing. If this fails, they try again and say why.
  const home = cluster.cache.namespaces.get(HOME_NAMESPACE) ?? createHome(cluster.kube).catch(() => {});
  const [outcomes] = await Promise.all([Promise.allSettled(machines.map(mark)), home]);
  for (const outcome of outcomes) {
    if (outcome.status === 'fulfilled') continue;
    const refused = outcome.reason instanceof KubeError && outcome.reason.code !== 429;
    if (!refused && !deletesCluster(kind)) throw outcome.reason;
    cluster.log.warn({ operation: id, error: messageOf(outcome.reason) }, 'could not mark a Node');
  }
}

/** Undoes the operation's marks on Nodes that it no longer holds, for workflows that could not do so themselves. */
export async function tidy(cluster: Cluster, job: Job, held: string[]): Promise<Node[]> {
  const keep = new Set(held);
  const nodes = await listNodes(cluster);
  const undo = (node: Node) => unmarking(node, job.id, Boolean(marksOf(node)?.sealed));
  // A machine that has come back under another name is held under its old one.
  const strays = nodes.filter(
    (node) => holderOf(node) === job.id && !keep.has(marksOf(node)?.heldAs ?? node.metadata.name),
  );
  await Promise.all(strays.map((node) => updateNode(cluster, node, undo)));
  return nodes;
}

/** `whole`: no machine was spared. */
export async function settle(cluster: Cluster, job: Job, whole: boolean, signal: AbortSignal): Promise<void> {
  const clean = async (): Promise<void> => {
    const holders = new Set((await tidy(cluster, job, [])).map(holderOf));
    await dropLedgers(cluster.kube, (operation) => operation === job.id || !holders.has(operation));
  };
  if (!deletesCluster(job.kind)) return clean();
  if (whole) for (const driver of cluster.drivers.all) await driver.forgetCluster?.({ signal, kind: job.kind });
  else await clean().catch(obstacleIn);
}

export async function labelsOf({ cache }: Cluster, names: string[], keys: string[]): Promise<Labels[]> {
  const nodes = await cache.nodes.ready();
  return names.map((name) =>
    Object.fromEntries(keys.map((key) => [key, nodes.get(name)?.metadata.labels?.[key] ?? ''])),
  );
}
