import type { Announcement } from '../model/protocol.js';
import type { Cluster } from './cluster.js';
import { postEvent } from './kubernetes/events.js';
import type { Notifier } from './notifier.js';

/** Tells people in every way there is: the log, an Event on the Node, and the webhooks. */
export async function announce(cluster: Cluster, announcement: Announcement, notifier: Notifier): Promise<void> {
  // The one part that can fail goes first, so that another try repeats nothing.
  await notifier.post(announcement);
  const { type, operation, machine, phase, reason } = announcement;
  cluster.log[type === 'operation.ended' ? 'info' : 'warn']({ operation, machine: machine?.name, phase, reason }, type);
  const parked = phase === 'blocked' ? 'Blocked' : 'FailedHardware';
  if (machine) postEvent(cluster, machine, 'Warning', type === 'machine.returned' ? 'Returned' : parked, reason);
}
