import type { MachineResult, MachineStatus } from '../operation/protocol.js';
import { QUEUED } from './reasons.js';

export const WORKFLOW_ENDED =
  'Its workflow was terminated. If it was past the point of no return, it stays cordoned and its state is not known';

export const NEVER_STARTED = 'Its operation was cancelled before its turn';

/** The result of a machine whose workflow gave none. */
export function resultWithout(name: string, reason: string, at: number): MachineResult {
  return { name, phase: 'cancelled', reason, since: at, timeline: [['cancelled', at]] };
}

export function queuedStatus(since: number): MachineStatus {
  return { phase: 'queued', reason: QUEUED, since, timeline: [['queued', since]] };
}
