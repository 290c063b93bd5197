import type { Node } from '../../model/kubernetes.js';
import { type Verdict, waiting } from '../../model/look.js';
import { marksOf } from '../../model/marks.js';
import { claimsOf } from '../../model/pod.js';
import type { Visit } from '../visit.js';
import { graceFor, localDataOn } from './shared.js';

export interface GracedData {
  until: number;
  /** Names the data, and says until when. */
  text: string;
}

/**
 * The machine's local data whose grace ends last, if that is still ahead. It goes by the claim and not by what ran on
 * the machine: after an outage the pod is unready, Pending or gone, and its data is worth as much as before.
 */
export function gracedData(visit: Visit, node: Node, since: number): GracedData | undefined {
  const { pods } = visit.cluster.cache;
  const graced = localDataOn(visit, node, pods.by('node', node.metadata.name)).map(({ what, claim = '' }) => {
    const [namespace = ''] = claim.split('/');
    const users = pods.all().filter((pod) => pod.metadata.namespace === namespace && claimsOf(pod).includes(claim));
    const graces = (users.length > 0 ? users : [undefined]).map((pod) => graceFor(visit, namespace, pod).ms);
    const until = since + Math.max(...graces);
    return { until, text: `${what}, whose grace lasts until ${new Date(until).toISOString()}` };
  });
  return graced.sort((a, b) => b.until - a.until).find(({ until }) => until > Date.now());
}

/** `allowDataLoss` lets a machine with local data be drained. Its wipe still waits for the grace of that data. */
export function awaitGrace(visit: Visit, node: Node): Verdict | undefined {
  const { kind, policy } = visit.operation;
  const drainedAt = marksOf(node)?.drainedAt;
  const graced = policy.allowDataLoss && kind !== 'reboot' && drainedAt && gracedData(visit, node, drainedAt);
  if (!graced) return undefined;
  return waiting(`It holds ${graced.text}`, { urgent: true, slow: true, graceUntil: graced.until });
}
