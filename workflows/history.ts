import { type ContinueAsNewOptions, makeContinueAsNewFunc, type Workflow, workflowInfo } from '@temporalio/workflow';
import { HOUR } from '../model/basics/duration.js';
import { STATUS_MEMO } from '../model/operation/protocol.js';

/** Less than the shortest retention, so that each machine's result is in a run's input before its history goes. */
export const LONGEST_RUN = 12 * HOUR;

/**
 * A wait can last months. Continuing as new keeps replay quick, and leaves no history older than a day that the code of
 * a later release would have to follow.
 */
export function isTimeToContinue(mostEvents: number): boolean {
  const { historyLength, continueAsNewSuggested, runStartTime } = workflowInfo();
  return continueAsNewSuggested || historyLength > mostEvents || Date.now() - runStartTime.getTime() >= LONGEST_RUN;
}

/** Continues as new. Left to itself, Temporal would show the status that this run began with. */
export function continueShowing<Self extends Workflow>(status: unknown, options: ContinueAsNewOptions = {}) {
  return makeContinueAsNewFunc<Self>({ ...options, memo: { [STATUS_MEMO]: status } });
}

/** How long to pause between checks: a quarter of the time waited so far, within bounds. */
export function backOff(waitedMs: number, leastMs: number, mostMs: number): number {
  return Math.round(Math.min(mostMs, Math.max(leastMs, waitedMs / 4)));
}
