import { Context } from '@temporalio/activity';

/** Longer than most activities take, so that they send none. A cancel reaches an activity only in reply to one. */
const HEARTBEAT_MS = 2500;
/** Each heartbeat is a write in Temporal, so a crowd of activities sends fewer. They time out after 15 s. */
const CROWD = { size: 50, heartbeatMs: 6000 };

let underWay = 0;

/** Keeps an activity's heartbeat going for as long as it runs. */
export function beating<Args extends unknown[], Result>(
  activity: (...args: Args) => Promise<Result>,
): (...args: Args) => Promise<Result> {
  return async (...args) => {
    const context = Context.current();
    underWay += 1;
    const timer = setInterval(() => context.heartbeat(), underWay > CROWD.size ? CROWD.heartbeatMs : HEARTBEAT_MS);
    try {
      return await activity(...args);
    } finally {
      clearInterval(timer);
      underWay -= 1;
    }
  };
}

export const activitySignal = (): AbortSignal => Context.current().cancellationSignal;
