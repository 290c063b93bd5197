import {
  allHandlersFinished,
  CancellationScope,
  condition,
  setCurrentDetails,
  setHandler,
  sleep,
  upsertMemo,
} from '@temporalio/workflow';
import { candidate, type Grant, type OperationReport } from '../../model/admission/ledger.js';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { withApprovals } from '../../model/gates/points.js';
import { approvalIn, describeApproval, senderOf } from '../../model/machine/orders.js';
import { NEVER_STARTED, resultWithout, WORKFLOW_ENDED } from '../../model/machine/results.js';
import { auditOf } from '../../model/operation/audit.js';
import { AT_ONCE, dropsUnstarted, isRunFull, nextToStart, outsetOf, PATIENCE } from '../../model/operation/launch.js';
import { countPhases } from '../../model/operation/progress.js';
import {
  type MachineResult,
  type Member,
  machineId,
  type OperationInput,
  type OperationResult,
  STATUS_MEMO,
} from '../../model/operation/protocol.js';
import { OPERATION, PHASE } from '../attributes.js';
import { backOff, continueShowing, isTimeToContinue } from '../history.js';
import { bullets, plain, timeOf } from '../markdown.js';
import { announce, signalled, surely, tellAdmission } from '../proxies.js';
import {
  approvedSignal,
  approveSignal,
  cancelOperationSignal,
  firstGrantsSignal,
  grantSignal,
  ignoredSignal,
  operationReportSignal,
  operationStandingQuery,
  pauseSignal,
  resumeSignal,
  settledSignal,
  trippedSignal,
  wantedSignal,
  withdrawSignal,
} from '../signals.js';
import { onCancelRequest } from '../strangers.js';
import { startMachine } from './child.js';

/** The first machines drain while Temporal still starts the others. Started with them, they would wait behind those writes. */
const WAVES = [4, 16, 40];
const MOST_EVENTS = 8000;
const MOST_NOTES = 50;

/** Starts a workflow for each machine, passes on what operators ask, and keeps the results. */
export async function operation(input: OperationInput): Promise<OperationResult> {
  const run = new OperationRun(input);
  return CancellationScope.nonCancellable(async () => {
    await run.launch();
    await run.awaitEnd();
    return run.close();
  });
}

class OperationRun {
  readonly #open: Set<string>;
  /** Machines that an earlier run started do not report to this one. */
  readonly #inherited: boolean;
  #news?: Pick<OperationReport, 'resumed' | 'lost'>;
  #calmSince = Date.now();

  constructor(private readonly input: OperationInput) {
    const { status } = input;
    this.#open = new Set(input.open);
    this.#inherited = input.open.length > 0;

    const cancel = (payload?: unknown): void => {
      this.input.mustWithdraw = true;
      Object.assign(status, { cancelled: true, cancelledAt: status.cancelledAt ?? Date.now() });
      this.#record(`Cancelled by ${senderOf(payload)}`);
    };
    const pause = (payload?: unknown): void => {
      status.paused = true;
      this.#record(`Paused by ${senderOf(payload)}`);
    };
    const resume = (payload?: unknown): void => {
      Object.assign(status, { paused: false, tripped: undefined });
      this.#record(`Resumed by ${senderOf(payload)}`, { resumed: true });
    };
    const approve = (payload?: unknown): void => {
      const approval = approvalIn(payload);
      input.operation.approvals = withApprovals(input.operation.approvals, [approval]);
      input.unsent = withApprovals(input.unsent, [approval]);
      this.#record(describeApproval(approval));
    };
    setHandler(approveSignal, approve, {
      description: 'Open an approval gate for all machines. Optional: {"gate": "..."}',
    });
    setHandler(pauseSignal, pause, { description: 'Start no more machines. Those that are moving go on.' });
    setHandler(resumeSignal, resume, { description: 'End a pause, and close the breaker' });
    setHandler(cancelOperationSignal, cancel, { description: 'Let go of the machines that are not yet being reset' });
    const note = (text: string): void => this.#record(text);
    setHandler(ignoredSignal, note, { description: 'Sent by Slipway' });
    onCancelRequest(cancel, note);

    setHandler(trippedSignal, (reason) => {
      status.tripped = reason;
      this.#record(`The breaker opened: ${reason}`);
    });
    setHandler(firstGrantsSignal, ({ grants, more }) => {
      input.grants = [...(input.grants ?? []), ...grants];
      input.awaitsGrants &&= more;
    });
    setHandler(wantedSignal, (name) => {
      input.wanted = [...(input.wanted ?? []), name];
    });
    setHandler(settledSignal, () => {
      input.settled = true;
      this.#calmSince = Date.now();
    });
    setHandler(operationStandingQuery, () => ({
      operation: input.operation,
      report: this.#report(),
      tripped: status.tripped,
      unstarted: input.unstarted.map(candidate),
      grants: input.grants,
      awaitsGrants: input.awaitsGrants,
      open: [...this.#open],
      done: input.results.filter(({ phase }) => phase === 'done').length,
      spared: input.results.some(({ phase }) => phase === 'cancelled'),
    }));
    this.#showDetails();
  }

  async launch(): Promise<void> {
    const { input } = this;
    const isDue = (): boolean => !input.awaitsGrants || this.#hasNews() || nextToStart(input).length > 0;
    for (let started = 0; input.unstarted.length > 0; ) {
      if (isRunFull(input, started)) await this.#continueAsNew();
      const heard = isDue() || (await condition(isDue, PATIENCE, { summary: 'Until more machines have slots' }));
      if (!heard) input.awaitsGrants = false;
      await this.#passOn();
      const dropped = dropsUnstarted(input);
      const members = new Set(dropped ? input.unstarted : nextToStart(input));
      if (dropped) for (const { name } of members) this.#lose(name, NEVER_STARTED);
      else if (members.size > 0) await this.#reportDuring(this.#startAll([...members]));
      input.unstarted = input.unstarted.filter((member) => !members.has(member));
      started += members.size;
    }
    this.#news ??= {};
  }

  async awaitEnd(): Promise<void> {
    const ended = (): boolean => this.input.settled === true && this.#open.size === 0;
    for (;;) {
      await this.#passOn();
      if (ended()) return;
      const [{ settled }, calmMs] = [this.input, Date.now() - this.#calmSince];
      // One that has only just been settled is about to end.
      if ((!settled || calmMs > MINUTE) && isTimeToContinue(MOST_EVENTS)) await this.#continueAsNew();
      const ms = backOff(calmMs, settled && this.#inherited ? SECOND / 2 : 10 * SECOND, 2 * MINUTE);
      const woken = (): boolean => this.#hasNews() || ended() || this.input.settled !== settled;
      if (await condition(woken, ms, { summary: 'Until the next review' })) this.#calmSince = Date.now();
      else await this.#review();
    }
  }

  async close(): Promise<OperationResult> {
    const { operation, status, results } = this.input;
    const counts = Object.entries(countPhases(results.map(({ phase }) => phase))).map(([phase, n]) => `${n} ${phase}`);
    const reason = `The ${operation.kind} ${status.cancelled ? 'was cancelled' : 'succeeded'}: ${counts.join(', ') || 'no machines'}`;
    setCurrentDetails(plain(reason));
    await announce({
      type: 'operation.ended',
      cluster: operation.cluster,
      operation: operation.id,
      reason,
      ...auditOf(operation),
    });
    return { status, results };
  }

  /** Starting takes seconds, and admission must not go on granting all that time after a pause. */
  async #reportDuring(work: Promise<void>): Promise<void> {
    let done = false;
    const report = async (): Promise<void> => {
      while (!done) await (this.#news ? this.#tellAdmission() : condition(() => done || this.#news !== undefined));
    };
    await Promise.all([work.finally(() => (done = true)), report()]);
  }

  async #startAll(members: Member[]): Promise<void> {
    const starts: Promise<void>[] = [];
    for (const size of this.#open.size === 0 ? WAVES : []) {
      const wave = members.splice(0, size).map((member) => this.#start(member));
      starts.push(...wave);
      if (members.length > 0) await Promise.race(wave);
    }
    await Promise.all([...starts, ...members.map((member) => this.#start(member))]);
  }

  async #start(member: Member): Promise<void> {
    const { name } = member;
    // The last operation's workflow for this machine may be a moment from closing.
    for (let tries = 0; tries < 20; tries++) {
      if (dropsUnstarted(this.input)) return this.#lose(name, NEVER_STARTED);
      const grant = this.input.grants?.find(([own]) => own === name)?.[1];
      const child = await startMachine(this.input.operation, member, outsetOf(this.input.status, grant)).catch(() =>
        sleep(SECOND, { summary: "Until the machine's last workflow has closed" }),
      );
      if (!child) continue;
      this.#open.add(name);
      if (grant) this.#delivered(name);
      child.result().then(
        (result) => this.#keep(result),
        () => this.#review(),
      );
      return;
    }
    this.#lose(name, 'Another workflow holds this machine, so nothing was done to it');
  }

  #hasNews(): boolean {
    const { mustWithdraw = false, unsent = [] } = this.input;
    return this.#news !== undefined || mustWithdraw || unsent.length > 0 || this.#undelivered().length > 0;
  }

  /** Grants that came too late for their machines' start. */
  #undelivered(): [name: string, Grant][] {
    const { grants = [], status } = this.input;
    return status.cancelled ? [] : grants.filter(([name]) => this.#open.has(name));
  }

  #delivered(name: string): void {
    this.input.grants = this.input.grants?.filter(([own]) => own !== name);
  }

  #keep(result: MachineResult): void {
    if (this.#open.delete(result.name)) this.input.results.push(result);
  }

  #lose(name: string, reason: string): void {
    this.#open.delete(name);
    this.input.results.push(resultWithout(name, reason, Date.now()));
    this.#news = { ...this.#news, lost: [...(this.#news?.lost ?? []), name] };
  }

  /** Collects what did not come by itself, and brings admission back if it was terminated. */
  async #review(): Promise<void> {
    const { cluster, id } = this.input.operation;
    const { results, terminated, held } = await surely('Review its machines').reviewOperation(cluster, id, [
      ...this.#open,
    ]);
    for (const result of results) this.#keep(result);
    for (const name of terminated) if (this.#open.has(name)) this.#lose(name, WORKFLOW_ENDED);
    if (!held) this.#news ??= {};
  }

  async #passOn(): Promise<void> {
    const { cluster, id } = this.input.operation;
    const deliver = ([name, grant]: [string, Grant]): Promise<void> =>
      signalled(machineId(cluster, name), grantSignal, grant).then(() => this.#delivered(name));
    await Promise.all(this.#undelivered().map(deliver));
    while (this.#news || this.input.mustWithdraw || this.input.unsent?.length) {
      const report = await this.#tellAdmission();
      for (const approval of this.input.unsent?.splice(0) ?? []) {
        await this.#tellAll((machine) => signalled(machine, approvedSignal, id, approval));
      }
      if (!this.input.mustWithdraw || !report.cancelled) continue;
      this.input.mustWithdraw = false;
      await this.#tellAll((machine) => signalled(machine, withdrawSignal, id));
    }
  }

  async #tellAdmission(): Promise<OperationReport> {
    const report = { ...this.#report(), ...this.#news };
    this.#news = undefined;
    // Admission would take it for an operation that it has lost, and wait until each open machine has answered.
    if (!this.input.settled) await tellAdmission(this.input.operation.cluster, operationReportSignal, report);
    return report;
  }

  async #tellAll(tell: (workflowId: string) => Promise<unknown>): Promise<void> {
    const ids = [...this.#open].map((name) => machineId(this.input.operation.cluster, name));
    while (ids.length > 0) await Promise.all(ids.splice(0, AT_ONCE).map(tell));
  }

  #report(): OperationReport {
    const { status, unstarted } = this.input;
    return { id: status.id, launched: unstarted.length === 0, paused: status.paused, cancelled: status.cancelled };
  }

  #record(text: string, news: Pick<OperationReport, 'resumed'> = {}): void {
    const { status } = this.input;
    status.notes = [...status.notes, { at: Date.now(), text }].slice(-MOST_NOTES);
    this.#news = { ...this.#news, ...news };
    upsertMemo({ [STATUS_MEMO]: status });
    this.#showDetails();
  }

  #showDetails(): void {
    const { id, notes, warnings } = this.input.status;
    const sections = [
      `Its machines: \`${OPERATION.name}="${id}"\`. Add \`AND ${PHASE.name}="failed-hardware"\` for the dead ones.`,
      bullets(notes.map(({ at, text }) => `${timeOf(at)} ${text}`)),
      warnings.length > 0 && `**Warnings of the plan**\n\n${bullets(warnings.map(({ detail }) => detail))}`,
    ];
    setCurrentDetails(sections.filter(Boolean).join('\n\n'));
  }

  async #continueAsNew(): Promise<void> {
    await this.#passOn();
    await condition(allHandlersFinished);
    await continueShowing<typeof operation>(this.input.status)({ ...this.input, open: [...this.#open] });
  }
}
