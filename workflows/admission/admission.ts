import { allHandlersFinished, CancellationScope, condition, setHandler } from '@temporalio/workflow';
import { decide, enterRuling, needsSurvey, type Ruling } from '../../model/admission/decide.js';
import {
  type Account,
  type Entry,
  enterOperationReport,
  enterReport,
  type Grant,
  grantOf,
  isPlanStale,
  type Ledger,
} from '../../model/admission/ledger.js';
import type { Survey } from '../../model/admission/limits.js';
import type { FirstGrants } from '../../model/admission/messages.js';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { whyQueued } from '../../model/operation/progress.js';
import { type AdmissionInput, type Board, operationId } from '../../model/operation/protocol.js';
import { backOff, continueShowing, isTimeToContinue, LONGEST_RUN } from '../history.js';
import { announce, once, signalled, surely, tried } from '../proxies.js';
import {
  admitUpdate,
  firstGrantsSignal,
  holdsQuery,
  operationReportSignal,
  reportSignal,
  trippedSignal,
} from '../signals.js';
import { admit, holdsIn } from './admit.js';
import { NoticeBoard } from './board.js';
import { askWorker, Intake } from './intake.js';
import { rebuild, reclaim, recoverStrays } from './recovery.js';
import { Tasks } from './tasks.js';

const MOST_EVENTS = 3000;
const STUCK_FOR = 10 * SECOND;

interface CarriedInput extends AdmissionInput {
  carried?: { entries: Entry[]; accounts: Account[]; board: Board; changedAt: number };
}

/**
 * One per cluster, and the only lock there is: it takes each operation's machines in one step, and hands out slots.
 * Who may start is decided in `model/admission`. This workflow keeps the ledger and delivers the outcome.
 */
export async function admission({ cluster, carried }: CarriedInput): Promise<never> {
  const ledger: Ledger = {
    entries: new Map(carried?.entries.map((entry) => [entry.name, entry])),
    accounts: new Map(carried?.accounts.map((account) => [account.id, account])),
  };
  const run = new Admission(cluster, ledger, carried);
  return CancellationScope.nonCancellable(async () => {
    if (!carried) await rebuild(cluster, ledger, run.board);
    await run.serve();
    const [entries, accounts] = [[...ledger.entries.values()], [...ledger.accounts.values()]];
    const [board, { changedAt }] = [run.board.notices, run];
    return continueShowing<typeof admission>(board)({ cluster, carried: { entries, accounts, board, changedAt } });
  });
}

type Granted = [name: string, Grant][];

/** Serves one run: reads reports into the ledger, and delivers what each round decides. */
class Admission {
  readonly board: NoticeBoard;
  readonly #tasks: Tasks;
  /** Entries for the ledger, which wait while the ledger is being rebuilt. */
  readonly #reports: { operation: string; enter: () => void }[] = [];
  readonly #intake = new Intake(() => askWorker(this.cluster));
  #admitting: Promise<unknown>;
  #open = (): void => {};
  #rebuilding: boolean;
  #changed = true;
  /** When it last had news. A new run is none. */
  changedAt: number;

  constructor(
    private readonly cluster: string,
    private readonly ledger: Ledger,
    carried: CarriedInput['carried'],
  ) {
    this.board = new NoticeBoard(carried?.board);
    this.#rebuilding = !carried;
    this.changedAt = carried?.changedAt ?? Date.now();
    this.#tasks = new Tasks(cluster, ledger, () => this.#wake());
    this.#admitting = new Promise<void>((resolve) => {
      this.#open = resolve;
    });

    setHandler(holdsQuery, () => {
      if (this.#rebuilding) throw new Error('Admission has yet to find out which machines are held');
      return holdsIn(ledger);
    });
    setHandler(admitUpdate, (request) => {
      const reply = this.#admitting.then(() => CancellationScope.nonCancellable(() => admit(cluster, ledger, request)));
      this.#admitting = reply.finally(() => this.#wake()).catch(() => {});
      return reply;
    });
    setHandler(reportSignal, (report) => {
      this.#receive(report?.operation, () => enterReport(ledger, report));
    });
    setHandler(operationReportSignal, (report) => {
      this.#receive(report?.id, () => enterOperationReport(ledger, report, Date.now()));
    });
  }

  /** Returns when it is time to continue as new, with nothing under way. */
  async serve(): Promise<void> {
    await this.#readReports();
    this.#rebuilding = false;
    this.#open();
    for (let reclaimedAt = Date.now(); ; ) {
      const closing = isTimeToContinue(MOST_EVENTS);
      this.#changed = false;
      await this.#readReports();
      const watchful = await this.#round(closing);
      if (closing && this.#tasks.idle && allHandlersFinished()) {
        // No wait may come between this and the end, or a report could be left unread.
        if (this.#reports.every(({ operation }) => this.ledger.accounts.has(operation))) return this.#enterReports();
      }

      const calm = Date.now() - this.changedAt;
      const reclaimEvery = backOff(calm, 15 * SECOND, 2 * MINUTE);
      const soon = backOff(calm, SECOND, this.#intake.holding ? SECOND : 30 * SECOND);
      const ms = watchful || this.#intake.holding || this.#tasks.waiting || closing ? soon : reclaimEvery;
      const idle = this.ledger.accounts.size === 0 && !closing;
      if (!this.#changed)
        await condition(() => this.#changed, idle ? LONGEST_RUN : ms, { summary: 'Until the next round' });
      if (this.ledger.accounts.size === 0) reclaimedAt = Date.now();
      if (Date.now() - reclaimedAt < reclaimEvery) continue;
      await reclaim(this.cluster, this.ledger);
      reclaimedAt = Date.now();
    }
  }

  #wake(): void {
    this.#changed = true;
    this.changedAt = Date.now();
  }

  #receive(operation: string | undefined, enter: () => void): void {
    if (typeof operation !== 'string') return;
    this.#reports.push({ operation, enter });
    this.#wake();
  }

  async #readReports(): Promise<void> {
    for (const asked = new Set<string>(); ; ) {
      const strays = this.#reports
        .map(({ operation }) => operation)
        .filter((id) => !this.ledger.accounts.has(id) && !asked.has(id));
      if (strays.length === 0) return this.#enterReports();
      for (const id of strays) asked.add(id);
      await recoverStrays(this.cluster, this.ledger, this.board, [...new Set(strays)]);
    }
  }

  #enterReports(): void {
    for (const { enter } of this.#reports.splice(0)) enter();
  }

  /** Returns whether the cluster should be looked at again soon. */
  async #round(closing: boolean): Promise<boolean> {
    await this.#intake.refill();
    const surveyed = needsSurvey(this.ledger) ? await this.#survey() : undefined;
    await this.#readReports();
    const survey = surveyed && 'value' in surveyed && this.#isLabelled(surveyed.value) ? surveyed.value : undefined;
    const rulings = decide(this.ledger, survey);

    for (const ruling of rulings) {
      if (!closing) this.#tasks.pursue(ruling.account, ruling.task);
      // Controllers that are being restored must be suspended again before anything starts.
      if (this.#tasks.isBusyWith(ruling.account)) ruling.grants = ruling.grants.filter(({ forced }) => forced);
    }
    const cut = this.#intake.limit(rulings);

    const [grants, firsts]: [Granted, [operation: string, FirstGrants][]] = [[], []];
    for (const ruling of rulings) {
      const { account } = ruling;
      const awaited = account.awaitsGrants && !account.launched;
      const late = isPlanStale(account, Date.now());
      enterRuling(ruling);
      const own = ruling.grants.map((entry) => grantOf(entry, late));
      // One that has asked again has a workflow.
      const first = awaited ? own.filter(([, { ticket }]) => ticket === 0) : [];
      grants.push(...own.filter((grant) => !first.includes(grant)));
      const more = cut.includes(ruling) || this.#tasks.isBusyWith(account);
      if (awaited && (first.length > 0 || !more)) firsts.push([account.id, { grants: first, more }]);
      if (!more) account.awaitsGrants = undefined;
    }

    // A survey can be a moment behind the reports, and that must not show as a flash of `needs-attention`.
    const fresh = Date.now() - this.changedAt < 2 * SECOND;
    for (const { account, notice, watchful } of rulings) {
      if (fresh && watchful && !this.board.showsStuck(account.id)) notice.stuck = undefined;
    }
    const trouble = surveyed && 'trouble' in surveyed ? surveyed.trouble : undefined;
    this.board.post(rulings, (account) => this.#tasks.reasonOf(account), trouble);
    for (const [id, granted] of firsts) await signalled(operationId(id), firstGrantsSignal, granted);
    // Sent from here, each signal would be a write to this workflow, and hundreds would queue for its lock.
    if (grants.length > 0) await surely('Hand out slots').grant(this.cluster, grants);
    for (const { account, trip } of rulings) if (trip) await this.#tellOfTrip(account, trip);
    for (const ruling of rulings) await this.#tellIfStuck(ruling);
    return rulings.some(({ watchful }) => watchful);
  }

  /** A budget that dead machines have spent parks nothing, so nobody would hear of it otherwise. */
  async #tellIfStuck({ account, notice, watchful }: Ruling): Promise<void> {
    if (!watchful) account.stuck = undefined;
    if (!watchful || !notice.stuck) {
      if (!account.stuck?.told) account.stuck = undefined;
      return;
    }
    account.stuck ??= { since: Date.now() };
    if (account.stuck.told || Date.now() - account.stuck.since < STUCK_FOR) return;
    account.stuck.told = true;
    const reason = `None of its machines can start without a person. ${whyQueued(notice)}`;
    await announce({ type: 'operation.stuck', cluster: this.cluster, operation: account.id, reason, ...account.audit });
  }

  async #tellOfTrip({ id: operation, audit }: Account, reason: string): Promise<void> {
    await signalled(operationId(operation), trippedSignal, reason);
    await announce({ type: 'operation.breaker-tripped', cluster: this.cluster, operation, reason, ...audit });
  }

  #survey(): Promise<{ value: Survey } | { trouble: string }> {
    const activities = once('See what is unavailable', { startToCloseTimeout: '1m' });
    const surveyAndLabel = async (): Promise<Survey> => {
      const survey = await activities.survey(this.cluster);
      const entries = this.#unlabelled(survey);
      if (entries.length === 0) return survey;
      const keys = survey.limits.flatMap(({ per }) => per ?? []);
      const labels = await activities.labelsOf(
        this.cluster,
        entries.map(({ name }) => name),
        [...new Set(keys)],
      );
      for (const [index, entry] of entries.entries()) entry.labels = { ...entry.labels, ...labels[index] };
      return survey;
    };
    return tried(surveyAndLabel());
  }

  #unlabelled({ limits }: Survey): Entry[] {
    const keys = [...new Set(limits.flatMap(({ per }) => per ?? []))];
    return [...this.ledger.entries.values()].filter(({ labels = {} }) => keys.some((key) => labels[key] === undefined));
  }

  #isLabelled(survey: Survey): boolean {
    return this.#unlabelled(survey).length === 0;
  }
}
