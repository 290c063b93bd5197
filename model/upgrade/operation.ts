/** Reads an operation's workflow that release 0.1.0 began. */
import { INTERNAL } from '../admission/messages.js';
import {
  type MachineResult,
  machineNameIn,
  OPERATION_SIGNALS,
  type Operation,
  type OperationInput,
  type OperationStatus,
} from '../operation/protocol.js';
import { type Happening, inputIn } from './events.js';

/** 0.1.0 wrote `0s` where nobody had set a delay. */
export function upgraded(operation: Operation): Operation {
  const { loadBalancerDelay: delay, ...policy } = operation.policy;
  return {
    ...operation,
    policy: { ...policy, loadBalancerDelay: delay === '0s' ? undefined : delay, disposablePaths: [] },
  };
}

/** `published` is its memo. That lacks the signals that no worker had taken up, and is its first again in each new run. */
export function operationFrom(history: readonly Happening[], published?: OperationStatus): OperationInput {
  const input = inputIn<OperationInput>(history);
  const { notes } = published && published.notes.length >= input.status.notes.length ? published : input.status;
  const status = { ...input.status, notes };
  const [open, started, told] = [new Set(input.open), new Set<string>(), new Set<string>()];
  const results = [...input.results];
  for (const event of history) {
    const signal = event.is === 'signal' ? event.name : undefined;
    if (signal === OPERATION_SIGNALS.cancel || event.is === 'cancel-requested') status.cancelled = true;
    if (signal === OPERATION_SIGNALS.pause) status.paused = true;
    if (signal === OPERATION_SIGNALS.resume) Object.assign(status, { paused: false, tripped: undefined });
    if (event.is === 'signal' && signal === INTERNAL.tripped) status.tripped = String(event.payload);
    if (event.is === 'sent' && event.name === INTERNAL.withdraw) told.add(machineNameIn(event.to));
    if (event.is === 'child-started') for (const set of [open, started]) set.add(machineNameIn(event.workflowId));
    if (event.is === 'child-completed' && open.delete((event.result as MachineResult).name)) {
      results.push(event.result as MachineResult);
    }
  }
  return {
    operation: upgraded(input.operation),
    status,
    unstarted: input.unstarted.filter(({ name }) => !started.has(name)),
    open: [...open],
    results,
    mustWithdraw: status.cancelled && !input.status.cancelled && [...open].some((name) => !told.has(name)),
  };
}
