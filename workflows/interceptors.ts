import { type ConcludeActivationInput, setHandler, type WorkflowInterceptors } from '@temporalio/workflow';
import { AHEAD_OF_TASK } from '../model/operation/protocol.js';
import { pingQuery } from './signals.js';
import { strangers } from './strangers.js';

/**
 * Guards against a fault in Temporal's SDK (1.28). A worker that replays a workflow in order to answer a query also
 * runs it over events that no workflow task has finished with yet, and keeps the outcome. The next task then starts from
 * there, and writes a history that can never be replayed. It takes only a query to a worker that has just died,
 * and the Web UI sends one for each workflow that it shows.
 *
 * Failing the activation fails the query alone, and drops the workflow from the cache. Only `internals`, which
 * is not stable API, can do that.
 */
export function interceptors(): WorkflowInterceptors {
  let last: { events: number; task?: string; isReplaying?: boolean | null } = { events: 0 };
  let [isQuery, owesEvents] = [false, false];
  return {
    inbound: [
      strangers(),
      {
        execute(input, next) {
          setHandler(pingQuery, () => true, { description: 'Answers once a worker has taken up all that was sent' });
          return next(input);
        },
      },
    ],
    internals: [
      {
        activate(input, next) {
          const { historyLength, historySizeBytes, timestamp, isReplaying, jobs } = input.activation;
          // Size and time are set when a task starts. Neither tells two tasks apart alone: the one that follows a retried
          // task can have its size, and the clock does not step back.
          const task = `${historySizeBytes} ${timestamp?.seconds} ${timestamp?.nanos}`;
          const now = { events: historyLength ?? 0, task, isReplaying };
          isQuery = !jobs?.some(({ queryWorkflow }) => !queryWorkflow);
          const withNoTask = isReplaying && now.events > last.events && now.task === last.task;
          // The commands of a task that began and never ended have left no event.
          const leftUndone = last.isReplaying && owesEvents && now.events === last.events;
          if (isQuery ? leftUndone : withNoTask) throw new Error(AHEAD_OF_TASK);
          if (!isQuery) last = now;
          next(input);
        },
        concludeActivation(input, next) {
          if (!isQuery) owesEvents = leaveEvents(input.commands);
          return next(input);
        },
      },
    ],
  };
}

/** A timer or an activity that is cancelled at once leaves none. A local activity's event brings an activation of its own. */
function leaveEvents(commands: ConcludeActivationInput['commands']): boolean {
  return commands.some(
    ({
      modifyWorkflowProperties,
      signalExternalWorkflowExecution,
      scheduleLocalActivity,
      scheduleActivity,
      startTimer,
    }) =>
      modifyWorkflowProperties ||
      signalExternalWorkflowExecution ||
      scheduleLocalActivity ||
      (scheduleActivity && !commands.some(({ requestCancelActivity }) => requestCancelActivity)) ||
      (startTimer && !commands.some(({ cancelTimer }) => cancelTimer?.seq === startTimer.seq)),
  );
}
