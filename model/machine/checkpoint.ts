import { forcesAtOnce, type Grant, isParkedEntry, type Report, type Standing } from '../admission/ledger.js';
import type { Approval } from '../gates/points.js';
import { deletesCluster, drains, installs } from '../operation/kinds.js';
import type { MachineStatus, Member, Operation } from '../operation/protocol.js';
import type { ParkedPhase } from '../operation/vocabulary.js';
import type { Dismissal } from '../triggers/remedy.js';
import type { Clock, Stopwatch } from './clocks.js';
import { type Deed, deedOf } from './history.js';
import { forceOrderIn } from './orders.js';
import { queuedStatus } from './results.js';
import {
  type Baseline,
  type Force,
  type MemoryOf,
  type ResultOf,
  STEPS,
  type StepName,
  type Subject,
} from './steps.js';

/** How far a machine has come. A step that has a result is behind it. `missed`: it ran out of time once. */
export type Progress = { [Name in StepName]?: { memory: MemoryOf<Name>; result?: ResultOf<Name>; missed?: boolean } };

/** The step in hand. */
export interface Wait {
  step: StepName;
  since: number;
  reason: string;
  watch: Stopwatch;
  parked?: { phase: ParkedPhase; by: Clock | 'verdict'; at: number };
}

export type Course =
  | { is: 'runbook' }
  | { is: 'force-remove'; force: Force }
  /** `touched`: it may have been reset, so it stays cordoned. */
  | { is: 'let-go'; farewell: string; touched: boolean; dismissed?: Dismissal };

/** Orders that have not been acted on. */
export interface Inbox {
  forceRemove?: Force;
  retry?: { by: string; payload: unknown };
  /** `dismissed`: no person has asked for it. */
  cancel?: { by: string; dismissed?: Dismissal };
  approve?: Approval[];
  /** Its operation was cancelled. */
  withdrawn?: boolean;
  /** The phase in which its manager would not give the release back. */
  keptIn?: MachineStatus['phase'];
  /** An order that could not be checked is tried again from then on. */
  notBefore?: number;
}

/** All that a machine's workflow knows. It is plain data, so a new run can take it up in the middle of any wait. */
export interface Checkpoint extends Subject {
  course: Course;
  progress: Progress;
  wait?: Wait;
  slot: Standing;
  inbox: Inbox;
  status: MachineStatus;
  /** Said after the reason until the phase changes: why an order was refused, or why nothing automatic happens. */
  remark?: string;
  locatorLit?: boolean;
}

export interface MachineInput extends Partial<Checkpoint> {
  operation: Operation;
  machine: Member;
  /** It was started as `draining`, which saves Temporal the write that would say so. */
  drainsSince?: number;
  /** Admission has given it a slot that it must not use. */
  givesBack?: boolean;
}

export function drainsAtOnce({ kind, forceRemove }: Operation, grant: Grant | undefined): boolean {
  return grant !== undefined && !forceRemove && drains(kind) && !installs(kind);
}

export function firstWait(step: StepName, operation: Operation, since: number, overdue = false): Wait {
  const { summary, reason } = STEPS[step];
  const spentMs = { step: overdue ? Number.MAX_SAFE_INTEGER : 0 };
  return { step, since, reason: reason?.(operation) ?? summary, watch: { clock: 'step', spentMs } };
}

export function checkpointOf({ drainsSince, givesBack: _, ...input }: MachineInput): Checkpoint {
  const status = queuedStatus(input.operation.startedAt);
  const wait = drainsSince ? firstWait('evacuate', input.operation, drainsSince) : undefined;
  if (wait) {
    Object.assign(status, { phase: 'draining', reason: wait.reason, since: wait.since });
    status.timeline.push(['draining', Math.max(wait.since, input.operation.startedAt)]);
  }
  const forceRemove = forcesAtOnce(input.operation);
  return {
    name: input.machine.name,
    attempt: 0,
    course: { is: 'runbook' },
    progress: {},
    slot: {
      state: input.grant ? 'moving' : 'waiting',
      ticket: 0,
      started: input.grant && true,
      forced: forceRemove && true,
    },
    inbox: { forceRemove: forceRemove && forceOrderIn(forceRemove) },
    status,
    wait,
    ...input,
  };
}

export function subjectOf({ operation, machine, name, attempt, grant }: Checkpoint): Subject {
  return { operation, machine, name, attempt, grant };
}

export function publishedStatus({ status, remark, machine, wait, progress }: Checkpoint): MachineStatus {
  const unfenced = (wait?.step === 'fence' && progress.fence?.memory.onSince !== undefined) || undefined;
  return {
    ...status,
    reason: remark ? `${status.reason}. ${remark}` : status.reason,
    unfenced,
    systemUuid: machine.systemUuid,
  };
}

/** There is one from the point of no return on. */
export function baselineOf({ progress }: Pick<Checkpoint, 'progress'>): Baseline | undefined {
  return progress.evacuate?.result ?? progress.checkMachine?.result;
}

/** From here on a cancel no longer stops it while it moves. */
export function isCommitted(state: Checkpoint): boolean {
  const { course, operation, progress } = state;
  if (course.is !== 'force-remove') return baselineOf(state) !== undefined;
  const isTriggers = operation.remedy && operation.forceRemove;
  return !isTriggers || Boolean(progress.fence?.result ?? progress.fence?.memory.askedAt);
}

/** Its manager has the release and has not begun, so a cancel can still take it back. */
export function releaseHasNotBegun({ course, progress: { release } }: Checkpoint): boolean {
  return course.is === 'runbook' && !release?.result && Boolean(release?.memory.queued || release?.memory.takenBack);
}

/** It holds no slot and has begun nothing that cannot be undone, so another may have the control plane's turn. */
export function needsGrant(state: Checkpoint): boolean {
  const { slot } = state;
  return !baselineOf(state) && (slot.state === 'waiting' || (isParkedEntry(slot) && !slot.forced));
}

export function reportOf(state: Checkpoint): Report {
  const committed = isCommitted(state) && !releaseHasNotBegun(state);
  const yields = (state.machine.controlPlane && needsGrant(state)) || undefined;
  return { ...state.slot, committed, yields, name: state.name, operation: state.operation.id };
}

/** An operation's cancel leaves failed hardware parked, and lets those past the point of no return finish. */
function isWithdrawable(state: Checkpoint): boolean {
  const { inbox, wait, status } = state;
  if (!inbox.withdrawn || wait?.parked?.phase === 'failed-hardware') return false;
  return !isCommitted(state) || (releaseHasNotBegun(state) && inbox.keptIn !== status.phase);
}

export function nextOrder(state: Checkpoint, now: number): 'cancel' | 'forceRemove' | 'retry' | 'approve' | undefined {
  const { inbox, course } = state;
  if (course.is === 'let-go') return undefined;
  if (inbox.cancel || isWithdrawable(state)) return 'cancel';
  if (inbox.approve) return 'approve';
  if (now < (inbox.notBefore ?? 0)) return undefined;
  return (inbox.forceRemove && 'forceRemove') ?? (inbox.retry && 'retry');
}

/** Back to the top of the runbook. What the drain has done is found on the Node again, etcd stays left, and an install stays made. */
export function startedOver({ leaveEtcd, install }: Progress): Progress {
  return { leaveEtcd: leaveEtcd && { memory: leaveEtcd.memory }, install };
}

/** Each step that is not met gets its whole timeout again, and may repeat its command at once. */
export function renew(progress: Progress): void {
  for (const step of Object.values(progress)) if (step) step.missed = undefined;
  for (const step of [progress.release, progress.reboot, progress.powerOff]) {
    if (step) Object.assign(step.memory, { askedAt: undefined, takenBack: undefined });
  }
}

/** For its history, once its course has ended. A machine that was let go before its turn gets no entry. */
export function lastDeedOf(state: Checkpoint): Deed | undefined {
  const { course, operation, slot, status } = state;
  if (deletesCluster(operation.kind)) return undefined;
  const failed = status.timeline.some(([phase]) => phase === 'failed-hardware');
  if (course.is === 'runbook') return deedOf(state, { phase: 'done', failed });
  if (course.is === 'force-remove')
    return deedOf(state, { phase: 'force-removed', failed: true, outcome: `Force-removed by ${course.force.by}` });
  const { farewell: outcome, dismissed: letGo = 'by a person', touched } = course;
  const untried = (letGo === 'failed' && !baselineOf(state)) || undefined;
  const how = { phase: 'cancelled', failed, outcome, letGo, untried, leftCordoned: touched || undefined } as const;
  return slot.started || operation.remedy ? deedOf(state, how) : undefined;
}
