import type { Announcement } from '../model/protocol.js';
import type { Cluster } from './cluster.js';
import { postEvent } from './kubernetes/events.js';

export async function announce(cluster: Cluster, announcement: Announcement): Promise<void> {
  const { type, operation, machine, phase, reason } = announcement;
  cluster.log[type === 'operation.ended' ? 'info' : 'warn']({ operation, machine: machine?.name, phase, reason }, type);
  if (type === 'machine.parked' && machine) {
    postEvent(cluster, machine, 'Warning', phase === 'blocked' ? 'Blocked' : 'FailedHardware', reason);
  }
}
