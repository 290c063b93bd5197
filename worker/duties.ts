/** What a worker does besides its tasks. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pRetry from 'p-retry';
import type { Logger } from 'pino';
import { Inventory } from '../activities/admission/inventory.js';
import { announce } from '../activities/announce.js';
import type { ActivityDependencies } from '../activities/index.js';
import { HOUR, MINUTE, SECOND } from '../model/basics/duration.js';
import { ConfigError, rootMessage } from '../model/basics/errors.js';
import { clusterAttributes } from '../model/operation/protocol.js';
import { TRIGGERS_WORKFLOW, triggersId } from '../model/triggers/protocol.js';
import { dropOldHistories } from './old-histories.js';
import { type Lookout, ReturnWatch } from './returns.js';
import { scheduleJanitors } from './schedules.js';
import { undoStrayMarks } from './stray-marks.js';
import { takeOver } from './take-over.js';

const ROUND = MINUTE;

/** It needs no Temporal to cordon a machine that has come back. */
export function watchForReturns(
  { clusters, temporal, taskQueue, notifier }: ActivityDependencies,
  stop: AbortSignal,
): void {
  const inventory = new Inventory(temporal, taskQueue);
  for (const cluster of clusters.values()) {
    const lookout: Lookout = {
      isHeld: (name) => inventory.hasWorkflow(cluster.name, name),
      announce: (announcement) => announce(cluster, announcement, notifier),
    };
    new ReturnWatch(cluster, lookout, stop).start();
  }
}

/** Tries until it has succeeded or the worker stops. */
export async function persist(
  what: string,
  log: Logger,
  stop: AbortSignal,
  attempt: () => Promise<unknown>,
  mostMs: number,
) {
  await pRetry(attempt, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: SECOND / 4,
    maxTimeout: mostMs,
    signal: stop,
    shouldRetry: ({ error }) => !(error instanceof ConfigError),
    onFailedAttempt: ({ error }) => log.warn(`${what}: ${rootMessage(error)}`),
  }).catch((error) => stop.aborted || Promise.reject(error));
}

export function keepSchedules({ clusters, temporal, taskQueue }: ActivityDependencies, log: Logger, stop: AbortSignal) {
  const schedule = (): Promise<void> => scheduleJanitors(temporal, taskQueue, [...clusters.values()]);
  const what = "the janitor's Schedules do not match the config yet";
  return persist(what, log, stop, () => temporal.withDeadline(Date.now() + MINUTE, schedule), 5 * MINUTE);
}

/** Finds the work that nothing else would carry on: an earlier release's, and that of an admission that was terminated. */
export async function keepWorkGoing(
  { clusters, temporal, taskQueue, door }: ActivityDependencies,
  log: Logger,
  stop: AbortSignal,
) {
  const inventory = new Inventory(temporal, taskQueue);
  let prunedAt = Date.now() - 23 * HOUR;
  for (let unfinished = false; !stop.aborted; await sleep(ROUND, undefined, { signal: stop }).catch(() => {})) {
    try {
      await takeOver(temporal, taskQueue, log, { unfinished, door });
      for (const { name, triggers } of clusters.values()) {
        await inventory.reviveAdmission(name);
        if (triggers.length > 0) await startTriggers(temporal, taskQueue, name);
      }
      unfinished = false;
    } catch (error) {
      if (!unfinished && !stop.aborted) log.warn(`cannot look for work that has stopped: ${rootMessage(error)}`);
      unfinished = true;
    }
    // An outage of Kubernetes or Temporal is reported elsewhere, and the next round tries again.
    await Promise.allSettled([...clusters.values()].map((cluster) => undoStrayMarks(cluster, temporal)));
    if (Date.now() - prunedAt < 24 * HOUR) continue;
    await Promise.allSettled([...clusters.values()].map((cluster) => dropOldHistories(cluster)));
    prunedAt = Date.now();
  }
}

export async function startTriggers(temporal: Client, taskQueue: string, cluster: string): Promise<void> {
  await temporal.workflow.start(TRIGGERS_WORKFLOW, {
    workflowId: triggersId(cluster),
    workflowIdConflictPolicy: 'USE_EXISTING',
    taskQueue,
    args: [{ cluster }],
    staticSummary: `Watches ${cluster} for machines that need a remedy`,
    typedSearchAttributes: clusterAttributes(cluster),
  });
}
