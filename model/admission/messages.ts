import type { Operation } from '../operation/protocol.js';
import type { Candidate, Grant, OperationReport, Report } from './ledger.js';

/** Signals and queries between Slipway's own workflows. The prefix sets them apart in the Web UI's menus. */
export const INTERNAL = {
  grant: 'slipway.grant',
  firstGrants: 'slipway.firstGrants',
  wanted: 'slipway.wanted',
  withdraw: 'slipway.withdraw',
  dismiss: 'slipway.dismiss',
  approved: 'slipway.approved',
  report: 'slipway.report',
  operationReport: 'slipway.operationReport',
  tripped: 'slipway.tripped',
  ignored: 'slipway.ignored',
  settled: 'slipway.settled',
  standing: 'slipway.standing',
  ping: 'slipway.ping',
} as const;

/** Slots for machines whose workflows may not have started, by way of their operation. */
export interface FirstGrants {
  grants: [name: string, Grant][];
  /** Others wait only for the workers, and theirs will come the same way. */
  more: boolean;
}

/** What admission asks of each open workflow when it has lost its ledger. */
export interface MachineStanding {
  operation: Operation;
  candidate: Candidate;
  report: Report;
}

export interface OperationStanding {
  operation: Operation;
  report: OperationReport;
  tripped?: string;
  unstarted: Candidate[];
  /** Those that have a slot, and may not have heard yet. */
  grants?: FirstGrants['grants'];
  awaitsGrants?: boolean;
  open: string[];
  done: number;
  spared: boolean;
}

export interface Recovered extends Omit<OperationStanding, 'open'> {
  machines: Omit<MachineStanding, 'operation'>[];
}

/** Workflows that ended without a word, because somebody terminated them. */
export interface Abandoned {
  machines: { name: string; operation: string }[];
  operations: string[];
}
