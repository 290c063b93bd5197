import { Context } from '@temporalio/activity';

/** Longer than most activities take, so that they send none. A cancel reaches an activity only in reply to one. */
const HEARTBEAT_MS = 2500;

/** Keeps an activity's heartbeat going for as long as it runs. */
export function beating<Args extends unknown[], Result>(
  activity: (...args: Args) => Promise<Result>,
): (...args: Args) => Promise<Result> {
  return async (...args) => {
    const context = Context.current();
    const timer = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    try {
      return await activity(...args);
    } finally {
      clearInterval(timer);
    }
  };
}

export const activitySignal = (): AbortSignal => Context.current().cancellationSignal;
