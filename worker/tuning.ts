import { setFlagsFromString } from 'node:v8';
import { SECOND } from '../model/basics/duration.js';

/** The options of Temporal's worker that do not come from the config. */
export const TUNING = {
  // An activity hears that it is cancelled only in the reply to a heartbeat.
  maxHeartbeatThrottleInterval: '3s',
  defaultHeartbeatThrottleInterval: '3s',
  // How long a dead worker's workflows stand still before another takes them. Any shorter, and a worker that is
  // merely busy loses its tasks, and has to replay them.
  stickyQueueScheduleToStartTimeout: '6s',
  maxConcurrentWorkflowTaskExecutions: 100,
  maxConcurrentWorkflowTaskPolls: 40,
  nonStickyToStickyPollRatio: 0.4,
  // Short calls get to finish. Waits are then cut off, and another worker takes them up.
  shutdownGraceTime: '1s',
} as const;

/** By how many percent the heap may grow before it is collected, for a process of less than so many megabytes. */
const GROWTH = {
  steps: [
    [550, 100],
    [650, 50],
  ],
  least: 20,
} as const;

/** V8 lets garbage grow to three times what is in use. A small process may keep some, since collecting it takes CPU. */
export function boundGarbage(): void {
  // On busy cores, helper threads add more CPU than they save.
  setFlagsFromString('--no-parallel-scavenge');
  let percent = 0;
  setInterval(() => {
    const megabytes = process.memoryUsage.rss() / 2 ** 20;
    const wanted = GROWTH.steps.find(([below]) => megabytes < below)?.[1] ?? GROWTH.least;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  }, SECOND).unref();
}
