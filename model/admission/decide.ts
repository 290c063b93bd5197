import { listSome } from '../basics/finding.js';
import { addsMachines, drains } from '../operation/kinds.js';
import type { Notice } from '../operation/protocol.js';
import { reasonToTrip } from './breaker.js';
import { type Account, type Entry, entriesOf, type Ledger } from './ledger.js';
import { Allowance, appliesTo, type Survey } from './limits.js';
import { haltOf, Queue, type Round } from './queue.js';

/** What has to be done for an operation as a whole. `settle` is the last. */
export type Task = 'suspend' | 'mark' | 'restore' | 'tidy' | 'settle';

export interface Ruling {
  account: Account;
  grants: Entry[];
  /** Those of them that may have passed a rule only because they are down. */
  down: Entry[];
  survey?: Survey;
  /** Why its breaker opens now. */
  trip?: string;
  task?: Task;
  notice: Notice;
  /** A budget holds some back, and the cluster may change without anybody telling admission. */
  watchful: boolean;
}

const MOST_GROUPS = 50;
const EMPTY: Survey = { size: 0, limits: [], notReady: [], silent: [] };

/** Whether `decide` would use a survey. */
export function needsSurvey({ entries, accounts }: Ledger): boolean {
  return [...entries.values()].some((entry) => {
    const account = accounts.get(entry.operation);
    return entry.state === 'waiting' && !entry.forced && account && drains(account.kind) && !haltOf(account, entry);
  });
}

/** Who may start now. It changes nothing. Without a survey, nothing starts that a budget could forbid. */
export function decide(ledger: Ledger, survey: Survey | undefined): Ruling[] {
  const all = [...ledger.entries.values()];
  const inService = all.filter(({ operation }) => {
    const account = ledger.accounts.get(operation);
    return !account || !addsMachines(account.kind);
  });
  const round: Round = { survey, allowance: new Allowance(survey ?? EMPTY, inService), turn: turnAmong(all) };
  const rulings = [...ledger.accounts.values()].map((account) => rule(account, entriesOf(ledger, account.id), round));

  const astir =
    all.some(({ state }) => state === 'moving') || rulings.some(({ grants, task }) => grants.length > 0 || task);
  for (const { notice } of rulings) if (astir) notice.stuck = undefined;
  return rulings;
}

/** Several have started where a turn was borrowed or the ledger was rebuilt. One that may act then has it. */
function turnAmong(entries: readonly Entry[]): Round['turn'] {
  const started = entries.filter((entry) => entry.controlPlane && (entry.started || entry.state !== 'waiting'));
  const underWay = started.filter(({ state }) => state !== 'waiting');
  const entry = underWay.find(({ yields }) => !yields) ?? underWay[0] ?? started[0];
  return entry && { entry, lent: started.every(({ yields }) => yields) };
}

/** Enters a ruling in the ledger. */
export function enterRuling({ account, grants, down, trip, survey }: Ruling): void {
  if (survey && (!account.granted || !account.unready)) account.unready = survey.unready;
  account.tripped ??= trip;
  for (const entry of grants) {
    const isNew = !entry.started && !account.first.includes(entry.name);
    if (isNew && !entry.down && !entry.forced && account.first.length < 3) account.first.push(entry.name);
    entry.state = 'moving';
    entry.started = true;
    entry.yields = undefined;
    entry.whileDown = down.includes(entry) || undefined;
    account.granted = true;
    account.stuck = undefined;
  }
}

function rule(account: Account, entries: Entry[], round: Round): Ruling {
  const trip = account.tripped ? undefined : reasonToTrip(account, entries, round.survey);
  const tripped = account.tripped ?? trip;
  const queue = new Queue(account, entries, round, tripped);
  const task = taskOf(account, entries, queue.picked, round.survey);
  const prepared = task !== 'suspend' && task !== 'mark';
  const grants = queue.picked.filter(
    ({ forced }) => (account.launched || account.awaitsGrants) && (prepared || forced),
  );

  const letGo = entries.every(
    (entry) => entry.state === 'failed-hardware' || (entry.state === 'blocked' && entry.committed),
  );
  const notice: Notice = {
    ...(!account.cancelled && haltNotice(account, tripped)),
    ...queueNotice(queue),
    withdrawn: (account.cancelled && letGo && !task) || undefined,
  };
  const down = grants.filter((entry) => entry.down || round.allowance.isDown(entry, account.resumedAt));
  return { account, grants, down, survey: round.survey, trip, task, notice, watchful: queue.refusals.length > 0 };
}

function haltNotice({ paused }: Account, tripped: string | undefined): Notice {
  const reason = tripped && `The breaker is open until \`resume\`: ${tripped}`;
  if (paused) return { halted: 'paused', reason };
  return tripped ? { halted: 'breaker', reason } : {};
}

function queueNotice({ length, picked, reasons, refusals }: Queue): Notice {
  const say = (set: Set<string>): string | undefined =>
    set.size > 0 ? `Queued: ${listSome([...set], 3, '; ')}` : undefined;
  const stuck = length > 0 && picked.length === 0 && !refusals.some(({ timed }) => timed);
  const local = [...new Map(refusals.flatMap(({ reason, where }) => (where ? [[reason, where] as const] : [])))].slice(
    0,
    MOST_GROUPS,
  );
  const byLabel = local.map(([reason, where]): [string, string, string] => [...where, `Queued: ${reason}`]);
  const general = new Set([...reasons.workers].filter((reason) => !local.some(([own]) => own === reason)));
  return {
    workers: say(general),
    controlPlane: say(reasons.controlPlane),
    byLabel: byLabel.length > 0 ? byLabel : undefined,
    stuck: stuck || undefined,
  };
}

function taskOf(account: Account, entries: Entry[], picked: Entry[], survey?: Survey): Task | undefined {
  if (picked.some(({ forced }) => !forced)) {
    if (account.suspend.length > 0 && account.controllers !== 'suspended') return 'suspend';
    const closed = survey?.limits.some((limit) => limit.most === 0 && appliesTo(limit, account.kind));
    if (!account.marked && !closed) return 'mark';
  }
  if (account.untidy && entries.length > 0) return 'tidy';
  const still = picked.length === 0 && !entries.some(({ state }) => state === 'moving');
  if (still && account.controllers !== 'running') return 'restore';
  return entries.length === 0 && account.launched ? 'settle' : undefined;
}
