import { messageOf } from '../../model/basics/errors.js';
import type { Machine } from '../../model/machine/machine.js';
import type { Cluster } from '../cluster.js';
import { pathOf } from './paths.js';

/** Any more would be minutes late, and each keeps its activity in memory. */
const MOST_QUEUED = 200;

/** Puts an Event on a Node, for `kubectl describe node`. Nothing waits for it, and a failure is only logged. */
export function postEvent(
  { kube, log, goodNews }: Cluster,
  { name, nodeUid }: Pick<Machine, 'name' | 'nodeUid'>,
  type: 'Normal' | 'Warning',
  reason: string,
  message: string,
): void {
  const now = new Date().toISOString();
  const post = () =>
    kube.create(pathOf('events', { namespace: 'default' }), {
      metadata: { generateName: `${name.slice(0, 50).replace(/[.-]+$/, '')}-slipway-` },
      involvedObject: { apiVersion: 'v1', kind: 'Node', name, uid: nodeUid },
      source: { component: 'slipway' },
      type,
      reason,
      message: message.slice(0, 1000),
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    });
  (type === 'Normal' && goodNews.pendingCount < MOST_QUEUED ? goodNews(post) : post()).catch((error) =>
    log.warn({ machine: name, reason, error: messageOf(error) }, 'could not post an Event'),
  );
}
