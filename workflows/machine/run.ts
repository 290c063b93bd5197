import { allHandlersFinished, upsertSearchAttributes } from '@temporalio/workflow';
import { type Checkpoint, publishedStatus } from '../../model/machine/checkpoint.js';
import type { InputOf, ResultOf, StepName } from '../../model/machine/steps.js';
import type { MachineResult, Member, Operation } from '../../model/operation/protocol.js';
import type { FinalPhase } from '../../model/operation/vocabulary.js';
import { machineAttributes, PHASE } from '../attributes.js';
import { continueShowing, isTimeToContinue } from '../history.js';
import { Parking } from './parking.js';
import { Slot } from './slot.js';
import { Status } from './status.js';
import { pursue } from './wait.js';

const MOST_EVENTS = 600;

/** What a runbook is written in. Each step waits for a slot first, if the machine needs one. */
export class Run {
  readonly status: Status;
  readonly slot: Slot;
  readonly parking: Parking;

  constructor(readonly state: Checkpoint) {
    this.status = new Status(state);
    this.slot = new Slot(this);
    this.parking = new Parking(this);
  }

  get operation(): Operation {
    return this.state.operation;
  }

  get machine(): Member {
    return this.state.machine;
  }

  /** Waits until the step is met, however long: at its timeout the machine parks, and keeps checking. */
  async until<Name extends StepName>(step: Name, input: InputOf<Name>, { overdue = false } = {}) {
    return (await pursue(this, step, input, { overdue })) as ResultOf<Name>;
  }

  /** As `until`, but at the step's own timeout it gives up, with no result. */
  within<Name extends StepName>(step: Name, input: InputOf<Name>): Promise<ResultOf<Name> | undefined> {
    return pursue(this, step, input, { givesUp: true });
  }

  /** As `until`, for a runbook's last step. Its activity gives the slot back too, which saves a workflow task. */
  async finishWith<Name extends StepName>(step: Name, input: InputOf<Name>): Promise<void> {
    await pursue(this, step, input, { ends: this.state.course.is === 'runbook' ? 'done' : 'force-removed' });
  }

  async end(phase: FinalPhase, reason: string): Promise<MachineResult> {
    if (phase === 'done') await this.parking.dimLocator();
    // Admission hears first, so that whoever sees the final phase finds the machine free.
    await this.slot.report({ state: phase });
    this.status.say(phase, reason);
    this.status.publish();
    return { ...this.state.status, name: this.state.name, phase };
  }

  async keepHistoryShort(): Promise<void> {
    if (!isTimeToContinue(MOST_EVENTS) || !allHandlersFinished()) return;
    const { state } = this;
    // Or a filter on the phase would go on listing this run, long after the machine has left that phase.
    upsertSearchAttributes([{ key: PHASE, value: null }]);
    const typedSearchAttributes = machineAttributes(state.operation, state.status.phase);
    await continueShowing(publishedStatus(state), { typedSearchAttributes })(state);
  }
}
