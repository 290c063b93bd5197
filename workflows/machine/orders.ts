import { CancellationScope, condition, isCancellation, setHandler } from '@temporalio/workflow';
import { SECOND } from '../../model/basics/duration.js';
import { type Approval, withApprovals } from '../../model/gates/points.js';
import {
  baselineOf,
  isCommitted,
  nextOrder,
  releaseHasNotBegun,
  renew,
  startedOver,
  subjectOf,
} from '../../model/machine/checkpoint.js';
import { farewellOf } from '../../model/machine/farewell.js';
import {
  approvalIn,
  describeApproval,
  describeSkip,
  dismissal,
  forceOrderIn,
  senderOf,
} from '../../model/machine/orders.js';
import { VOUCH } from '../../model/machine/reasons.js';
import type { Force } from '../../model/machine/steps.js';
import { describePolicy } from '../../model/operation/audit.js';
import { override } from '../../model/operation/policy-layers.js';
import type { Dismissal } from '../../model/triggers/remedy.js';
import { once, tried } from '../proxies.js';
import {
  approvedSignal,
  approveSignal,
  cancelMachineSignal,
  dismissSignal,
  forceRemoveSignal,
  ignoredSignal,
  retrySignal,
  withdrawSignal,
} from '../signals.js';
import { onCancelRequest } from '../strangers.js';
import type { Run } from './run.js';

const TRY_AGAIN_AFTER = 3 * SECOND;

/** What operators ask of a machine. Signals only fill the inbox, and an order only changes the checkpoint. */
export class Orders {
  constructor(private readonly run: Run) {
    const { inbox, operation } = run.state;
    const receive = (order: Partial<typeof inbox>): void => void Object.assign(inbox, order, { notBefore: undefined });
    // Only a retry that comes after the cancel overrules it.
    const withdraw = (id: string): void =>
      id === operation.id ? receive({ withdrawn: true, retry: undefined }) : undefined;

    setHandler(forceRemoveSignal, (payload) => receive({ forceRemove: forceOrderIn(payload) }), {
      description: 'Give up on a dead machine and free its pods and volumes. Optional: {"evenIfAlive": true}',
    });
    setHandler(retrySignal, (payload) => receive({ retry: { by: senderOf(payload), payload } }), {
      description: 'Start over. Optional: {"policy": {...}, "address": "..."}',
    });
    setHandler(cancelMachineSignal, (payload) => receive({ cancel: { by: senderOf(payload) } }), {
      description: "Let go of this machine, and undo Slipway's marks",
    });
    const approve = (approval: Approval): void => {
      inbox.approve = [...(inbox.approve ?? []), approval];
    };
    setHandler(approveSignal, (payload) => approve(approvalIn(payload)), {
      description: 'Open an approval gate for this machine. Optional: {"gate": "..."}',
    });
    setHandler(approvedSignal, (id, approval) => (id === operation.id ? approve(approval) : undefined), {
      description: 'Sent by its operation',
    });
    // The trigger may have seen it a moment ago, and a person's order comes first.
    const dismiss = (id: string, why: Dismissal): void => {
      const { slot, wait, course } = run.state;
      const stands = why === 'needless' ? !slot.started : wait?.parked?.phase === 'failed-hardware';
      if (
        id !== operation.id ||
        !stands ||
        course.is !== 'runbook' ||
        inbox.forceRemove ||
        inbox.retry ||
        inbox.withdrawn
      )
        return;
      inbox.cancel ??= dismissal(
        operation,
        why,
        why === 'needless' ? 'it no longer matches' : 'this remedy has failed',
      );
    };
    setHandler(dismissSignal, dismiss, { description: 'Sent by its trigger' });
    setHandler(withdrawSignal, withdraw, { description: 'Sent by its operation' });
    const note = (text: string): void => {
      run.status.note(text);
      run.status.publish();
    };
    setHandler(ignoredSignal, note, { description: 'Sent by Slipway' });
    onCancelRequest(() => withdraw(operation.id), note);
  }

  /** Does the work, unless an order comes first and cancels it. */
  async untilTheNext<T>(work: () => Promise<T>): Promise<T | undefined> {
    const { state } = this.run;
    const scope = new CancellationScope();
    const cancelOnOrder = async (): Promise<void> => {
      const ordered = (): boolean => nextOrder(state, Date.now()) !== undefined;
      const postponedMs = (state.inbox.notBefore ?? 0) - Date.now();
      if (postponedMs > 0)
        await condition(ordered, Math.ceil(postponedMs), { summary: 'Until the order is tried again' });
      state.inbox.notBefore = undefined;
      await condition(ordered);
      scope.cancel();
    };
    try {
      return await scope.run(() => {
        cancelOnOrder().catch(() => {});
        return work();
      });
    } catch (error) {
      if (isCancellation(error)) return undefined;
      throw error;
    } finally {
      scope.cancel();
    }
  }

  /** False where there is no order to obey. */
  async obeyNext(): Promise<boolean> {
    const { state, status } = this.run;
    const { inbox } = state;
    const order = nextOrder(state, Date.now());
    if (order === 'cancel') await this.#cancel();
    else if (order === 'approve') this.#approve();
    else if (order && inbox.forceRemove) await this.#forceRemove(inbox.forceRemove);
    else if (order && inbox.retry) await this.#retry(inbox.retry);
    status.publish();
    return order !== undefined;
  }

  /** Takes the machine back to its runbook, or lets go where it never had one. */
  refuseForce(why: string): undefined {
    const { state, status } = this.run;
    const refusal = `forceRemove was refused: ${why}`;
    if (state.course.is === 'force-remove') {
      const { fence } = state.progress;
      Object.assign(state, { course: { is: 'runbook' }, wait: undefined });
      Object.assign(state.progress, {
        fence: fence && { memory: { ...fence.memory, onSince: undefined } },
        forceWorkloadsOff: undefined,
      });
    }
    if (state.operation.forceRemove) this.#letGo(refusal, 'failed');
    else status.remark(refusal);
  }

  #approve(): void {
    const { state, status } = this.run;
    const given = state.inbox.approve ?? [];
    state.inbox.approve = undefined;
    for (const approval of given) status.note(describeApproval(approval));
    state.operation = { ...state.operation, approvals: withApprovals(state.operation.approvals, given) };
  }

  async #cancel(): Promise<void> {
    const { state, status } = this.run;
    const { cancel } = state.inbox;
    state.inbox.cancel = undefined;

    // A force-removal that still waits for the control plane's turn has done nothing to the cluster.
    if (cancel && state.course.is === 'force-remove' && state.slot.state === 'waiting')
      state.course = { is: 'runbook' };
    if (releaseHasNotBegun(state)) {
      const taken = state.progress.release?.memory.takenBack && { value: true };
      const outcome = taken || (await tried(once('Take back the release').takeBack(subjectOf(state))));
      if (!('value' in outcome && outcome.value)) {
        state.inbox.keptIn = state.status.phase;
        return status.remark('It cannot be cancelled now: its manager did not give the release back');
      }
      state.progress = startedOver(state.progress);
    }
    if (isCommitted(state) && !(cancel && (state.wait?.parked || state.status.gate))) {
      return status.remark('It is past the point of no return, so a cancel does not stop it');
    }
    this.#letGo(cancel ? `Cancelled by ${cancel.by}` : 'Its operation was cancelled', cancel?.dismissed);
  }

  #letGo(why: string, dismissed?: Dismissal): void {
    const { state } = this.run;
    Object.assign(state, { course: { is: 'let-go', ...farewellOf(state, why), dismissed }, wait: undefined });
  }

  async #forceRemove(order: Force): Promise<void> {
    const { state, status } = this.run;
    const checked = order.evenIfAlive || order.unattended || state.course.is === 'force-remove';
    const life = checked ? { value: null } : await tried(once('Look for a sign of life').signOfLife(subjectOf(state)));
    if ('trouble' in life) return this.#postpone('forceRemove', life.trouble);
    if (state.inbox.forceRemove === order) state.inbox.forceRemove = undefined;
    if (life.value) return this.refuseForce(`${life.value}. To remove it anyway, ${VOUCH}`);

    if (state.course.is !== 'force-remove') {
      status.note(`Force-removal ordered by ${order.by}${order.evenIfAlive ? ', even if alive' : ''}`);
      Object.assign(state, { course: { is: 'force-remove', force: order }, wait: undefined });
    } else if (order.evenIfAlive) {
      // Only somebody who has seen the fence fail can vouch for a machine whose power stays on.
      Object.assign(state.course.force, { evenIfAlive: true, vouched: state.progress.fence?.memory.seenOn });
      status.note(`${order.by} vouches for it (evenIfAlive)`);
    } else status.note(`Force-removal ordered again by ${order.by}, which changes nothing`);
  }

  async #retry(order: { by: string; payload: unknown }): Promise<void> {
    const { state, status } = this.run;
    const { inbox, progress } = state;
    // An upgrade that has failed is tried again from the drain, whatever boot the machine is on.
    const afresh = progress.install?.memory.failed !== undefined || state.wait?.step === 'proveVersion' || undefined;
    // A machine that has been powered off must not queue again before it is on.
    const isOff = progress.powerOff?.result && !progress.powerOn?.result;
    const isReset = !afresh && Boolean(progress.release?.result ?? progress.reboot?.result ?? isOff);
    // A second click, or a retry that comes late, must not reset a machine that is on its way.
    const onItsWay = isCommitted(state) && !state.wait?.parked;
    const mayStartOver = state.course.is === 'runbook' && !isReset && !onItsWay;
    const request = {
      ...subjectOf(state),
      payload: order.payload ?? {},
      before: baselineOf(state),
      mayStartOver,
      afresh,
    };
    const outcome = await tried(once('Pin the machine again').repin(request));
    if (!inbox.retry) return;
    if ('trouble' in outcome) return this.#postpone('retry', outcome.trouble);
    if (inbox.retry === order) inbox.retry = undefined;
    if ('refused' in outcome.value) return status.remark(`retry was refused: ${outcome.value.refused}`);

    const { machine, policy, startsOver } = outcome.value;
    state.operation = { ...state.operation, policy: override(state.operation.policy, policy) };
    Object.assign(state, { machine, remark: undefined });
    const changes = describePolicy(policy);
    const told = `Retried by ${order.by}${changes && `, with ${changes}`}`;
    if (changes) state.operation.amendments = [...(state.operation.amendments ?? []), told.slice(0, 1000)].slice(-10);
    status.note(told);
    if (policy?.skipGates?.length) status.note(describeSkip(policy.skipGates, order.by));
    if (onItsWay) return;

    state.slot.insists ||= inbox.withdrawn;
    inbox.withdrawn = false;
    Object.assign(state, { attempt: state.attempt + 1, wait: undefined });
    if (startsOver) state.progress = startedOver(afresh ? { ...progress, install: undefined } : progress);
    else renew(progress);
  }

  #postpone(order: string, trouble: string): void {
    this.run.state.inbox.notBefore = Date.now() + TRY_AGAIN_AFTER;
    this.run.status.remark(`${order} waits: ${trouble}`);
  }
}
