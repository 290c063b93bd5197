import { amountOf } from '../basics/amount.js';
import { MINUTE } from '../basics/duration.js';
import type { Labels } from '../cluster/objects.js';
import { auditOf } from '../operation/audit.js';
import { bringsIn, installs, type Kind } from '../operation/kinds.js';
import type { Controller } from '../operation/policy.js';
import type { Member, Operation } from '../operation/protocol.js';
import type { FinalPhase, ParkedPhase } from '../operation/vocabulary.js';
import type { Remedy } from '../triggers/remedy.js';

/** Where a machine stands, as it tells admission. */
export interface Standing {
  state: 'waiting' | 'moving' | ParkedPhase | FinalPhase;
  /** Counts its requests for a slot, so that a late grant is not taken for the answer to a newer one. */
  ticket: number;
  /** It has had a slot before. */
  started?: boolean;
  /** It is being force-removed, and waits for nothing but the control plane's turn. */
  forced?: boolean;
  /** The policy ordered that, and no person. */
  unattended?: boolean;
  /** It is past the point of no return. */
  committed?: boolean;
  /** It was retried after its operation was cancelled. */
  insists?: boolean;
  /** It does nothing more without a new grant, even if it is force-removed. So a force-removal may borrow its turn. */
  yields?: boolean;
  /** It was granted `whileDown` and found alive. It queues as a machine that never started, and passes no rule again. */
  recovered?: boolean;
  /** It is `blocked` by something that the next machine would meet too, so no other of its operation starts. */
  keepsSlot?: boolean;
  /** It is `blocked` at a gate. That is no failure, and it still counts against `maxParallel`. */
  atGate?: boolean;
}

export interface Report extends Standing {
  name: string;
  operation: string;
}

export interface Grant {
  operation: string;
  ticket: number;
  /** Other machines have moved, or time has passed, since the plan. */
  late: boolean;
  /** It passed a rule only because its Node was not Ready. If the machine turns out to be alive, it must ask again. */
  whileDown?: boolean;
}

export type Candidate = Pick<
  Member,
  'name' | 'nodeUid' | 'controlPlane' | 'down' | 'off' | 'last' | 'follows' | 'group'
>;

export function candidate({ name, nodeUid, controlPlane, down, off, last, follows, group }: Candidate): Candidate {
  return { name, nodeUid, controlPlane, down, off, last, follows, group };
}

/** One machine that an operation holds. */
export interface Entry extends Report, Candidate {
  /** Its values of the labels that budgets are counted by. */
  labels?: Labels;
  /** It was parked at the last `resume`, so it no longer counts against the breaker. */
  excused?: boolean;
  /** As in its last grant. */
  whileDown?: boolean;
}

/** Where an operation stands, as it tells admission. */
export interface OperationReport {
  id: string;
  /** Every machine has its workflow. */
  launched: boolean;
  paused: boolean;
  cancelled: boolean;
  /** This report is for a `resume`. */
  resumed?: boolean;
  /** Machines that ended without being able to say so. */
  lost?: string[];
}

export interface Account extends Omit<OperationReport, 'resumed' | 'lost'> {
  kind: Kind;
  remedy?: Remedy;
  audit?: ReturnType<typeof auditOf>;
  startedAt: number;
  /** When its plan began to read the cluster. Not known of an account that was recovered. */
  plannedAt?: number;
  maxParallel: number;
  maxFailures: number;
  canary: number;
  suspend: Controller[];

  /** How many of its machines that were healthy are done. */
  done: number;
  /** Some machine was let go of, and is still there. */
  spared?: boolean;
  /** The first three healthy machines to start. */
  first: string[];
  /** Machines that the policy has force-removed since the last `resume`. They count against the breaker. */
  forcedOut?: string[];
  granted: boolean;
  /** Its operation waits for its machines' first grants, to start their workflows with them. */
  awaitsGrants?: boolean;
  tripped?: string;
  /** Since when none of its machines can start without a person, and whether people have been told. */
  stuck?: { since: number; told?: boolean };
  resumedAt?: number;
  /** How many pods of each DaemonSet were unready before its first machine, or at the last `resume`. */
  unready?: Record<string, number>;

  marked: boolean;
  /** `unknown` while a change may be half made. */
  controllers: 'running' | 'suspended' | 'unknown';
  /** The controllers whose pods its machines had, while `suspend` needs to know. */
  displaced?: string[];
  /** A mark of its may be on a Node that it no longer holds. */
  untidy: boolean;
}

export interface Ledger {
  /** By Node name, in the order in which they may start. */
  entries: Map<string, Entry>;
  accounts: Map<string, Account>;
}

export const RECOVERED = { recovered: true, down: undefined, off: undefined } as const;

export const isParkedEntry = ({ state }: Standing): boolean => state === 'failed-hardware' || state === 'blocked';

/** Whether machines that start now must look for room again. */
export const isPlanStale = ({ granted, plannedAt = 0 }: Account, now: number): boolean =>
  granted || now - plannedAt > MINUTE;

export function grantOf({ name, operation, ticket, whileDown }: Entry, late: boolean): [name: string, Grant] {
  return [name, { operation, ticket, late, whileDown }];
}

export function entriesOf(ledger: Ledger, operation: string): Entry[] {
  return [...ledger.entries.values()].filter((entry) => entry.operation === operation);
}

/** A person's force-removal waits for no slot. A trigger's queues like any other operation. */
export const forcesAtOnce = ({ forceRemove, remedy }: Operation) => (remedy ? undefined : forceRemove);

export function openAccount(ledger: Ledger, operation: Operation, members: readonly Candidate[]): Account {
  const { id, kind, size, startedAt, policy, forceRemove, remedy } = operation;
  const account: Account = {
    id,
    kind,
    remedy,
    audit: auditOf(operation),
    startedAt,
    maxParallel: Math.max(1, amountOf(policy.maxParallel, size)),
    maxFailures: Math.max(installs(kind) ? 0 : 1, amountOf(policy.maxFailures, size)),
    canary: amountOf(policy.canary, size),
    suspend: forceRemove || bringsIn(kind) ? [] : policy.suspend,
    launched: false,
    paused: false,
    cancelled: false,
    done: 0,
    first: [],
    granted: false,
    marked: Boolean(forceRemove) || bringsIn(kind),
    controllers: 'running',
    untidy: false,
  };
  ledger.accounts.set(id, account);
  for (const member of members) {
    const forced = forcesAtOnce(operation) && true;
    ledger.entries.set(member.name, { ...candidate(member), operation: id, state: 'waiting', ticket: 0, forced });
  }
  return account;
}

export function enterReport(ledger: Ledger, report: Report): void {
  const entry = ledger.entries.get(report.name);
  const account = ledger.accounts.get(report.operation);
  if (!account || entry?.operation !== report.operation || report.ticket < entry.ticket) return;
  // The grant that answers it is on its way.
  if (report.state === 'waiting' && report.ticket === entry.ticket && entry.state === 'moving') return;

  const { state, ticket, forced, committed, insists, yields, keepsSlot, atGate } = report;
  if (state === 'done' || state === 'force-removed' || state === 'cancelled') {
    ledger.entries.delete(report.name);
    if (state === 'done' && !entry.down) account.done += 1;
    if (state === 'cancelled') account.spared = true;
    // Marking works from a list of its own, so it may cordon this machine after it has let go.
    if (!account.marked || state === 'cancelled') account.untidy = true;
    return;
  }
  if (report.unattended && isParkedEntry(entry) && !entry.down && !entry.excused) {
    account.forcedOut = [...(account.forcedOut ?? []), entry.name];
  }
  Object.assign(entry, { state, ticket, forced, committed, insists, yields, keepsSlot, atGate });
  if (report.recovered && !entry.recovered) Object.assign(entry, RECOVERED, { started: false });
  entry.started = report.started ?? entry.started;
  entry.excused &&= isParkedEntry(entry);
}

export function enterOperationReport(ledger: Ledger, report: OperationReport, now: number): void {
  const account = ledger.accounts.get(report.id);
  if (!account) return;
  const { launched, paused, cancelled } = report;
  Object.assign(account, { launched, paused, cancelled });
  for (const name of report.lost ?? []) dropEntry(ledger, name, report.id);
  if (!report.resumed) return;
  account.tripped = undefined;
  account.resumedAt = now;
  account.forcedOut = undefined;
  account.unready = undefined;
  for (const entry of entriesOf(ledger, report.id)) entry.excused = isParkedEntry(entry);
}

/** Takes back the entry of a machine whose workflow is gone, and so cannot undo its own marks. */
export function dropEntry(ledger: Ledger, name: string, operation: string): void {
  const account = ledger.accounts.get(operation);
  if (!account || ledger.entries.get(name)?.operation !== operation) return;
  ledger.entries.delete(name);
  account.spared = true;
  account.untidy = true;
}
