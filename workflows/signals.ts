import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import type { Grant, OperationReport, Report } from '../model/admission/ledger.js';
import {
  type FirstGrants,
  INTERNAL,
  type MachineStanding,
  type OperationStanding,
} from '../model/admission/messages.js';
import type { Approval } from '../model/gates/points.js';
import {
  ADMIT_UPDATE,
  type AdmitReply,
  type AdmitRequest,
  HOLDS_QUERY,
  type Hold,
  MACHINE_SIGNALS,
  OPERATION_SIGNALS,
} from '../model/operation/protocol.js';
import type { Dismissal } from '../model/triggers/remedy.js';

/** People can send anything from the Web UI, or nothing. */
type Payload = [payload?: unknown];

export const forceRemoveSignal = defineSignal<Payload>(MACHINE_SIGNALS.forceRemove);
export const retrySignal = defineSignal<Payload>(MACHINE_SIGNALS.retry);
export const cancelMachineSignal = defineSignal<Payload>(MACHINE_SIGNALS.cancel);
/** The same name on a machine and on an operation. */
export const approveSignal = defineSignal<Payload>(MACHINE_SIGNALS.approve);
export const approvedSignal = defineSignal<[operation: string, Approval]>(INTERNAL.approved);
export const dismissSignal = defineSignal<[operation: string, Dismissal]>(INTERNAL.dismiss);
export const grantSignal = defineSignal<[Grant]>(INTERNAL.grant);
export const withdrawSignal = defineSignal<[operation: string]>(INTERNAL.withdraw);
export const machineStandingQuery = defineQuery<MachineStanding>(INTERNAL.standing);

export const pauseSignal = defineSignal<Payload>(OPERATION_SIGNALS.pause);
export const resumeSignal = defineSignal<Payload>(OPERATION_SIGNALS.resume);
export const cancelOperationSignal = defineSignal<Payload>(OPERATION_SIGNALS.cancel);
export const firstGrantsSignal = defineSignal<[FirstGrants]>(INTERNAL.firstGrants);
export const wantedSignal = defineSignal<[name: string]>(INTERNAL.wanted);
export const trippedSignal = defineSignal<[reason: string]>(INTERNAL.tripped);
export const settledSignal = defineSignal<[operation: string]>(INTERNAL.settled);
export const ignoredSignal = defineSignal<[note: string]>(INTERNAL.ignored);
export const operationStandingQuery = defineQuery<OperationStanding>(INTERNAL.standing);

export const pingQuery = defineQuery<true>(INTERNAL.ping);

export const admitUpdate = defineUpdate<AdmitReply, [AdmitRequest]>(ADMIT_UPDATE);
export const holdsQuery = defineQuery<Hold[]>(HOLDS_QUERY);
export const reportSignal = defineSignal<[Report]>(INTERNAL.report);
export const operationReportSignal = defineSignal<[OperationReport]>(INTERNAL.operationReport);
