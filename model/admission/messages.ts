import type { Operation } from '../protocol.js';
import type { OperationReport, Report, Seated } from './books.js';

/** Signals and queries between Slipway's own workflows. The prefix sets them apart in the Web UI's menus. */
export const INTERNAL = {
  grant: 'slipway.grant',
  withdraw: 'slipway.withdraw',
  report: 'slipway.report',
  operationReport: 'slipway.operationReport',
  tripped: 'slipway.tripped',
  settled: 'slipway.settled',
  standing: 'slipway.standing',
} as const;

/** What admission asks of each open workflow when it has lost its books. */
export interface MachineStanding {
  operation: Operation;
  seated: Seated;
  report: Report;
}

export interface OperationStanding {
  operation: Operation;
  report: OperationReport;
  tripped?: string;
  unstarted: Seated[];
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
  /** With the machines that have a workflow, where it ended before it had started them all. */
  operations: { id: string; open?: string[] }[];
}
