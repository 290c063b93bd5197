import { workflowInfo } from '@temporalio/workflow';

/** A wait can last months. Past this many events a workflow continues as new, which also keeps its replay quick. */
export function historyIsLong(events: number): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return continueAsNewSuggested || historyLength > events;
}

/** How long to pause between looks: a quarter of the time waited so far, within bounds. */
export function backOff(waitedMs: number, leastMs: number, mostMs: number): number {
  return Math.round(Math.min(mostMs, Math.max(leastMs, waitedMs / 4)));
}
