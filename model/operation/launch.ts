/**
 * In what order an operation starts its machines' workflows. One that starts with its slot costs a signal, a workflow
 * task and a replay less than one that waits for it. So while machines wait only for the workers, they have none.
 */

import type { Grant } from '../admission/ledger.js';
import { SECOND } from '../basics/duration.js';
import type { MachineInput } from '../machine/checkpoint.js';
import type { Member, OperationInput, OperationStatus } from './protocol.js';

/** One workflow task's commands must fit in one gRPC message. */
export const AT_ONCE = 250;
/** Temporal allows 2,000 pending children. Those of an earlier run no longer count. */
const CHILDREN_PER_RUN = 1000;

/** How long it waits for admission's next word before it starts them all. Admission holds a batch for a minute at most. */
export const PATIENCE = 90 * SECOND;

/** Those that have a slot or that somebody has asked for come first. */
export function nextToStart({ unstarted, awaitsGrants, grants = [], wanted = [] }: OperationInput): Member[] {
  const due = new Set([...grants.map(([name]) => name), ...wanted]);
  const first = due.size > 0 ? unstarted.filter(({ name }) => due.has(name)) : [];
  const rest = awaitsGrants ? [] : unstarted.filter(({ name }) => !due.has(name));
  return [...first, ...rest].slice(0, AT_ONCE);
}

/** A trigger knows of a person's cancel from each machine's history, which only the machine's workflow writes. */
export const dropsUnstarted = ({ status, operation }: OperationInput): boolean => status.cancelled && !operation.remedy;

export type Outset = Pick<MachineInput, 'grant' | 'givesBack' | 'inbox'>;

/** A grant can be overtaken by a pause. Its machine still shows as queued, so it must not move. */
export function outsetOf({ cancelled, paused, tripped }: OperationStatus, grant: Grant | undefined): Outset {
  if (cancelled) return { inbox: { withdrawn: true } };
  return grant && (paused || tripped) ? { givesBack: true } : { grant };
}

/**
 * A run cannot continue as new while news of its children keeps coming. So one that will have to, does so before it
 * waits, while none has ended yet.
 */
export function isRunFull({ unstarted, awaitsGrants }: OperationInput, started: number): boolean {
  if (started === 0 || unstarted.length === 0) return false;
  return awaitsGrants ? started + unstarted.length > CHILDREN_PER_RUN : started >= CHILDREN_PER_RUN;
}
