/** What the workflows and their clients agree on. Finished workflows hold these shapes: add to them, and change nothing. */

import type { Grant, Standing } from '../admission/ledger.js';
import type { Finding } from '../basics/finding.js';
import type { Approval, GateWait } from '../gates/points.js';
import type { Machine } from '../machine/machine.js';
import type { Target } from '../machine/version.js';
import type { Remedy } from '../triggers/remedy.js';
import type { Effect, Kind } from './kinds.js';
import type { Policy, PolicyOverrides } from './policy.js';
import type { ForceRemoveBody, OperationRequest } from './request.js';
import type { FinalPhase, Phase } from './vocabulary.js';

export const WORKFLOWS = { admission: 'admission', operation: 'operation', machine: 'machine' } as const;

export const admissionId = (cluster: string): string => `admission:${cluster}`;
export const operationId = (id: string): string => `operation:${id}`;
export const machineId = (cluster: string, name: string): string => `machine:${cluster}:${name}`;
export const machineNameIn = (workflowId: string): string => workflowId.slice(workflowId.lastIndexOf(':') + 1);

/** Keyword search attributes. Machines carry all three, operations the first two, admission the first. */
export const ATTRIBUTES = { cluster: 'SlipwayCluster', operation: 'SlipwayOperation', phase: 'SlipwayPhase' } as const;

/** The search attributes of a workflow that belongs to a cluster, and to no operation. */
export const clusterAttributes = (cluster: string) => [
  { key: { name: ATTRIBUTES.cluster, type: 'KEYWORD' as const }, value: cluster },
];

/** The `SlipwayPhase` of a sweep that removed something, which sets it apart from the many that found nothing. */
export const SWEPT = 'swept';

/** Every workflow publishes its status under this memo key, so that reading it needs no worker. */
export const STATUS_MEMO = 'status';

export const MACHINE_SIGNALS = {
  forceRemove: 'forceRemove',
  retry: 'retry',
  cancel: 'cancel',
  approve: 'approve',
} as const;
export const OPERATION_SIGNALS = { pause: 'pause', resume: 'resume', cancel: 'cancel', approve: 'approve' } as const;
/** An update of admission, from `AdmitRequest` to `AdmitReply`. Send it with start: the argument is `AdmissionInput`. */
export const ADMIT_UPDATE = 'admit';
/** A query of admission that gives `Hold[]`. */
export const HOLDS_QUERY = 'holds';

/** A signal's payload: the REST body and the name of the caller's token. From the Web UI there may be none at all. */
export type Signed<Body> = Body & { caller?: string };

/** Something that somebody did, or that was tried. Times here are milliseconds since 1970. */
export interface Note {
  at: number;
  text: string;
}

/** For a repair ticket. What was tried and when is in the notes. */
export interface Evidence {
  at: number;
  powerState?: string;
  health?: string;
  log: string[];
  /** Why some of it is missing. */
  trouble?: string;
}

export interface MachineStatus {
  phase: Phase;
  reason: string;
  /** When this wait began. */
  since: number;
  /** Each phase with the time at which it began. A long one keeps its first entry and its latest. */
  timeline: [phase: Phase, at: number][];
  notes?: Note[];
  evidence?: Evidence;
  /** The gate that it waits at, `gated` or `blocked`. */
  gate?: GateWait;
  /** The file that was written before it left etcd. */
  etcdSnapshot?: string;
  /** Its power stays on in a force-removal, so a person has to cut it or vouch for it. */
  unfenced?: boolean;
  systemUuid?: string;
}

export interface MachineResult extends MachineStatus {
  name: string;
  phase: FinalPhase;
}

/** What the workflows need to know of a machine's drivers. */
export interface Abilities {
  effect?: Effect;
  reboots: boolean;
  /** The cluster has BMCs. */
  power: boolean;
}

export interface Operation {
  id: string;
  cluster: string;
  kind: Kind;
  policy: Policy;
  /** In a machine's workflow, those of its own driver. */
  abilities: Abilities;
  /** By the id of each driver, where its machines have several. */
  abilitiesOf?: Record<string, Abilities>;
  /** How many machines it has. */
  size: number;
  startedAt: number;
  caller?: string;
  reason?: string;
  /** The policy keys that its request set. */
  overrides?: PolicyOverrides;
  /** In a machine's workflow: who has changed its policy with a `retry`, and how. */
  amendments?: string[];
  target?: Target;
  /** A trigger started it. */
  remedy?: Remedy;
  /** In a machine's workflow, those for that machine alone too. */
  approvals?: Approval[];
  /** It only force-removes one machine that no operation held. It never resets. */
  forceRemove?: Signed<ForceRemoveBody>;
}

/** A machine of an operation, with what the plan found out about it. */
export interface Member extends Machine {
  /** It was down before the operation. */
  down?: boolean;
  /** Its power was seen to be off, so its silence is no network fault. */
  off?: boolean;
  /** It runs Slipway, Temporal or its database. */
  last?: boolean;
  /** It will be out of reach after its reset, and the policy allows that. */
  unproven?: boolean;
  /** It has never been a member, so it has no record. */
  newcomer?: boolean;
  /** It waits until the operation's control-plane machines have finished. */
  follows?: boolean;
  /** With `oneAtATime`: the label and its value. */
  group?: string;
  /** It left unwiped, so it joins only from a state in which it holds nothing. */
  unclean?: boolean;
  /** The system UUID of the machine whose config, labels and taints it takes. */
  replaces?: string;
}

export interface OperationStatus {
  id: string;
  cluster: string;
  kind: Kind;
  size: number;
  startedAt: number;
  /** Tells a repeat of a request from another request under the same `Idempotency-Key`. */
  fingerprint: string;
  caller?: string;
  reason?: string;
  target?: Target;
  trigger?: string;
  forced?: true;
  overrides?: PolicyOverrides;
  warnings: Finding[];
  paused: boolean;
  cancelled: boolean;
  cancelledAt?: number;
  /** Why the breaker is open. It is kept here too, so that it outlives admission. */
  tripped?: string;
  notes: Note[];
}

/**
 * The argument of each run of an operation's workflow. Every machine is in exactly one of the three lists, and the
 * workflow continues as new at least twice a day, so `results` has all that retention could have dropped.
 */
export interface OperationInput {
  operation: Operation;
  status: OperationStatus;
  unstarted: Member[];
  open: string[];
  results: MachineResult[];
  /** It was cancelled, and its machines have yet to hear of that. */
  mustWithdraw?: boolean;
  /** Approvals that its machines have yet to hear of. */
  unsent?: Approval[];
  /** Admission is about to send grants for machines that have no workflow yet, so that they start with a slot. */
  awaitsGrants?: boolean;
  /** Those that their machines do not have yet. */
  grants?: [name: string, Grant][];
  /** Machines that somebody has an order for, so that their workflows start without waiting for a slot. */
  wanted?: string[];
  /** Admission holds nothing for it any more. */
  settled?: boolean;
}

export interface OperationResult {
  status: OperationStatus;
  results: MachineResult[];
}

/** Admission's word on one operation. */
export interface Notice {
  halted?: 'paused' | 'breaker';
  /** Why the operation as a whole waits. */
  reason?: string;
  /** Why its queued machines wait. */
  workers?: string;
  controlPlane?: string;
  /** What the budgets that are counted by a label say, for the machines that have that value. */
  byLabel?: [label: string, value: string, reason: string][];
  /** Its queued machines cannot start without a person or a late machine. */
  stuck?: boolean;
  /** It was cancelled, and every machine that the cancel lets go of is gone. */
  withdrawn?: boolean;
}

/** Admission's status: a notice for each operation that it holds, by id. */
export type Board = Record<string, Notice>;

export interface AdmissionInput {
  cluster: string;
}

export interface Hold
  extends Partial<Pick<Standing, 'state' | 'started' | 'committed'> & Pick<Remedy, 'trigger' | 'rung'>> {
  name: string;
  operation: string;
  kind: Kind;
  /** A person has cancelled its operation, or is force-removing it. */
  overruled?: boolean;
}

export interface AdmitRequest {
  id: string;
  request: OperationRequest;
  fingerprint: string;
  caller?: string;
  /** When the caller stops waiting. Nothing starts later, so a request that was answered with 503 stays undone. */
  notAfter: number;
  /** With a `scale-down` request that names one machine. */
  forceRemove?: ForceRemoveBody;
  remedy?: Remedy;
}

export type AdmitReply =
  /** `exists`: an operation has this id already, and nothing was planned. */
  | { outcome: 'started' | 'exists' }
  | { outcome: 'blocked'; blockers: Finding[] }
  | { outcome: 'no-such-machine' | 'unavailable'; detail: string };

/** Something that people are told of. */
export interface Announcement {
  type:
    | 'machine.parked'
    | 'machine.returned'
    | 'machine.given-up'
    | 'operation.breaker-tripped'
    | 'operation.stuck'
    | 'operation.ended';
  cluster: string;
  operation?: string;
  machine?: Pick<Machine, 'name' | 'nodeUid'>;
  phase?: Phase;
  /** Who started the operation, and the policy keys that they set. */
  caller?: string;
  policy?: PolicyOverrides;
  reason: string;
  at: number;
}

/** How a query fails that comes while the workflow has events to take up. Asking again is safe. */
export const AHEAD_OF_TASK = 'The workflow has yet to take up its latest events';
