/** The steps that runbooks are made of: what each takes, remembers and gives, and how long it may take. */
import type { Grant } from '../admission/ledger.js';
import type { GateWatch } from '../gates/points.js';
import type { Member, Operation } from '../operation/protocol.js';
import type { Comebacks } from '../workloads/residents.js';
import type { ServiceLevel } from '../workloads/service-level.js';
import type { ClockRule } from './clocks.js';
import { awaitingProof, REJOINING } from './reasons.js';

/** The machine as it was at the point of no return. A destructive step takes one, so none can come before that. */
export interface Baseline {
  at: number;
  /** The boot that a reset is meant for, as the driver and as the Node had it. */
  bootId?: string;
  nodeBootId?: string;
  /** The Node's machine id, which survives a reboot and not a wipe. */
  installId?: string;
  /** Its pods could not be seen to stop, so they are only gone once the machine is. */
  undrained?: boolean;
  memberId?: string;
  /** How many etcd voters there must be again once it is back. */
  voters?: number;
  /** The owners whose pods kept coming back to it, and so go down with it. */
  staying?: string[];
  service?: ServiceLevel;
  /** Its upgrade is installed, and only the reboot is left. */
  installed?: boolean;
}

export interface Released {
  /** It is known to have stopped, or to be wiped. */
  proven: boolean;
}

/** A force-removal that was accepted. */
export interface Force {
  by: string;
  evenIfAlive?: boolean;
  /** Somebody who has seen the fence fail says that the machine writes to no volume. */
  vouched?: boolean;
  /** The policy ordered it, and no person. */
  unattended?: boolean;
}

export interface Asking {
  /** When a command was last sent, and whether one was ever accepted. */
  askedAt?: number;
  accepted?: boolean;
  firstSentAt?: number;
  /** How the last command failed, if it did. */
  failure?: { refused: boolean; text: string };
}

export interface AtGates {
  /** By point and name. */
  gates?: Record<string, GateWatch>;
}

export interface Remedying {
  /** Its trigger's remedy is in its history. */
  remedyNoted?: boolean;
}

export interface Evacuating extends AtGates, Remedying {
  hasRoom?: boolean;
  /** Since when a gate has kept it from its drain. */
  gatedSince?: number;
  /** How often it has had to close its Node. More than once, and somebody opens it again. */
  closings?: number;
  comebacks?: Comebacks;
  /** It has been drained, and this has parked it. */
  keptBy?: 'hold' | 'gate';
  /** By host path: the data that it was refused for. That does not go with its pod. */
  paths?: Record<string, string>;
  /** Since when it has had no pod to evict. */
  emptyAt?: number;
  /** Since when its management API has not answered the last check. */
  silentSince?: number;
}

export interface Resetting extends Asking, AtGates {
  /** It has been silent since the last command. */
  wentSilent?: boolean;
  /** Its manager has the release and has not begun, or has given it back. */
  queued?: boolean;
  takenBack?: boolean;
  nodeDeleted?: boolean;
}

export interface Fencing extends AtGates, Remedying {
  askedAt?: number;
  /** Why the last power-off failed. */
  answer?: string;
  seenOn?: boolean;
  /** Since when that has held up an order. */
  onSince?: number;
}

interface Shape<Input, Result, Memory = object> {
  input: Input;
  result: Result;
  /** What the step keeps from one check to the next. No other step reads it. */
  memory: Memory;
}

interface Shapes {
  evacuate: Shape<{ pastBudgets: boolean }, Baseline, Evacuating>;
  checkMachine: Shape<null, Baseline, AtGates & { held?: boolean }>;
  stage: Shape<null, true>;
  install: Shape<
    Baseline,
    true,
    Resetting & { firstAttempt?: number; begunIn?: number; failed?: { attempt: number; reason: string } }
  >;
  proveVersion: Shape<null, true>;
  snapshotEtcd: Shape<null, { file?: string }>;
  handOverEtcd: Shape<Baseline, true>;
  leaveEtcd: Shape<Baseline, true, AtGates & { left?: boolean }>;
  release: Shape<Baseline, Released, Resetting>;
  reboot: Shape<Baseline, true, Resetting>;
  /** `during` names the step and the attempt that it is for. */
  powerCycle: Shape<
    { before: Baseline; during: string },
    true,
    { during?: string; askedAt?: number; wasOff?: boolean }
  >;
  powerOff: Shape<Baseline, true, Resetting & { rejected?: string }>;
  freeWhileOff: Shape<null, true, { freed?: boolean }>;
  powerOn: Shape<null, true, { askedAt?: number; rejected?: string }>;
  freeWorkloads: Shape<Released, true, { freed?: boolean }>;
  retire: Shape<Released, true, { recorded?: boolean }>;
  leaveDrained: Shape<Baseline, true>;
  awaitDrained: Shape<null, Baseline>;
  rejoin: Shape<Baseline, true, Asking>;
  awaitNode: Shape<Baseline, true>;
  awaitReplacement: Shape<Baseline, { replaces: string }>;
  returnToService: Shape<
    { before: Baseline; replaces?: string },
    true,
    AtGates & { opened?: { at: number; takesPods: boolean } }
  >;
  /** `alive` says what showed that it must not be forced after all. */
  fence: Shape<{ force: Force; before?: Baseline }, { off?: boolean; alive?: string }, Fencing>;
  forceWorkloadsOff: Shape<{ force: Force; off?: boolean }, { alive?: string }, { freed?: boolean }>;
  removeMember: Shape<{ before?: Baseline }, { file?: string }, { snapshot?: { file?: string } }>;
  expel: Shape<Force, true>;
  /** `leftBy` is the trigger whose next remedy is to take up the cordon. */
  letGo: Shape<{ touched: boolean; leftBy?: string }, true>;
}

export type StepName = keyof Shapes;
export type InputOf<Name extends StepName> = Shapes[Name]['input'];
export type ResultOf<Name extends StepName> = Shapes[Name]['result'];
export type MemoryOf<Name extends StepName> = Partial<Shapes[Name]['memory']>;

/** What every activity is told of its machine. */
export interface Subject {
  operation: Operation;
  machine: Member;
  /** The Node name that its operation knows it by, even if it comes back under another. */
  name: string;
  /** Counts the retries, so that a command after one is not taken for a repeat. */
  attempt: number;
  grant?: Grant;
}

export interface StepRule extends ClockRule {
  summary: string;
  /** What the machine says as the step begins. Left out: the summary. */
  reason?: (operation: Operation) => string;
  /** Meeting it is the point of no return. */
  commits?: true;
  /** It waits for the cluster's cache alone, which is cheap to ask. */
  cached?: true;
  /**
   * It is a few calls that may all be repeated, so its first check is a local activity. Never the step after one that
   * `commits`: if their workflow task is lost, its calls stand, while an order can still undo the commit.
   */
  brief?: true;
}

const rule = { timeout: 'detach', fault: 'blocked' } as const;
const leaving = { timeout: 'reset', fault: 'blocked', phase: 'leaving' } as const;
const resetting = { timeout: 'reset', fault: 'failed-hardware', phase: 'resetting', reason: awaitingProof } as const;
const rejoining = { timeout: 'rejoin', fault: 'failed-hardware', phase: 'rejoining', reason: () => REJOINING } as const;
const forcing = { ...rule, phase: 'force-removing' } as const;

export const STEPS: Record<StepName, StepRule> = {
  evacuate: {
    summary: 'Move its pods and volumes away',
    reason: () => 'Evicting its pods',
    timeout: 'drain',
    fault: 'blocked',
    phase: 'draining',
    commits: true,
    cached: true,
  },
  checkMachine: { ...rule, summary: 'Check that it is the right machine', timeout: 'unreachable', commits: true },
  stage: { ...rule, summary: 'Fetch what it will install', timeout: 'upgrade', phase: 'upgrading' },
  install: { ...rule, summary: 'Install the upgrade', timeout: 'upgrade', phase: 'upgrading' },
  proveVersion: { ...rule, summary: 'Check its version', timeout: 'unreachable', phase: 'rejoining', brief: true },
  snapshotEtcd: { ...leaving, summary: 'Take a snapshot of etcd' },
  handOverEtcd: { ...leaving, summary: "Hand over etcd's leadership" },
  leaveEtcd: { ...leaving, summary: 'Leave etcd' },
  release: { ...resetting, summary: 'Release it, and wait for proof' },
  reboot: { ...resetting, summary: 'Reboot it, and wait for proof' },
  powerCycle: { ...rule, summary: 'Power it off and on', timeout: 'reset' },
  powerOff: { ...resetting, summary: 'Power it off', reason: undefined },
  freeWhileOff: { ...rule, summary: 'Free its pods and volumes while it is off', phase: 'detaching' },
  powerOn: { ...resetting, summary: 'Power it on', reason: undefined },
  freeWorkloads: { ...rule, summary: 'Free the pods and volumes that it still held', cached: true },
  retire: { ...rule, summary: 'Delete the Node', brief: true },
  leaveDrained: { ...rule, summary: 'Mark it as drained' },
  awaitDrained: { ...rejoining, summary: 'Wait for its Node to be Ready', reason: undefined },
  rejoin: { ...rejoining, summary: 'Bring it back, and wait for its Node' },
  awaitNode: { ...rejoining, summary: 'Wait for its Node', cached: true },
  awaitReplacement: { ...rejoining, summary: 'Wait for the Node of a replacement' },
  returnToService: { ...rule, summary: 'Wait until it is as good as before', timeout: 'rejoin', phase: 'rejoining' },
  fence: { ...forcing, summary: 'Make sure that it is off', timeout: 'reset', fault: 'failed-hardware' },
  forceWorkloadsOff: { ...forcing, summary: 'Free its pods and volumes', cached: true },
  removeMember: { ...forcing, summary: 'Remove its etcd member' },
  expel: { ...forcing, summary: 'Delete the Node' },
  letGo: { ...rule, summary: "Undo Slipway's marks", timeout: 'drain' },
};
