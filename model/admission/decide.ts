import { listSome } from '../finding.js';
import type { Notice } from '../protocol.js';
import { drains } from '../vocabulary.js';
import { type Account, type Books, type Seat, seatsOf } from './books.js';
import { reasonToTrip } from './breaker.js';
import { Allowance, appliesTo, type Survey } from './limits.js';
import { haltOf, Queue, type Round } from './queue.js';

/** What has to be done for an operation as a whole. `settle` is the last. */
export type Chore = 'suspend' | 'mark' | 'restore' | 'tidy' | 'settle';

export interface Ruling {
  account: Account;
  grants: Seat[];
  /** Why its breaker opens now. */
  trip?: string;
  chore?: Chore;
  notice: Notice;
  /** A budget holds some back, and the cluster may change without anybody telling admission. */
  watchful: boolean;
}

const EMPTY: Survey = { size: 0, limits: [], notReady: [], silent: [] };

/** Whether `decide` would use a survey. */
export function needsSurvey({ seats, accounts }: Books): boolean {
  return [...seats.values()].some((seat) => {
    const account = accounts.get(seat.operation);
    return seat.state === 'waiting' && !seat.forced && account && drains(account.kind) && !haltOf(account, seat);
  });
}

/** Who may start now. It changes nothing. Without a survey, nothing starts that a budget could forbid. */
export function decide(books: Books, survey: Survey | undefined): Ruling[] {
  const all = [...books.seats.values()];
  const inService = all.filter((seat) => books.accounts.get(seat.operation)?.kind !== 'join');
  const round: Round = { survey, allowance: new Allowance(survey ?? EMPTY, inService), turn: turnAmong(all) };
  const rulings = [...books.accounts.values()].map((account) => rule(account, seatsOf(books, account.id), round));

  const astir =
    all.some(({ state }) => state === 'moving') || rulings.some(({ grants, chore }) => grants.length > 0 || chore);
  for (const { notice } of rulings) if (astir) notice.stuck = undefined;
  return rulings;
}

/** Several have started where a turn was borrowed or the books were rebuilt. One that may act then has it. */
function turnAmong(seats: readonly Seat[]): Round['turn'] {
  const started = seats.filter((seat) => seat.controlPlane && (seat.started || seat.state !== 'waiting'));
  const underWay = started.filter(({ state }) => state !== 'waiting');
  const seat = underWay.find(({ yields }) => !yields) ?? underWay[0] ?? started[0];
  return seat && { seat, lent: started.every(({ yields }) => yields) };
}

/** Enters a ruling in the books. */
export function enterRuling({ account, grants, trip }: Ruling): void {
  account.tripped ??= trip;
  for (const seat of grants) {
    if (!seat.started && !seat.down && !seat.forced && account.first.length < 3) account.first.push(seat.name);
    seat.state = 'moving';
    seat.started = true;
    seat.yields = undefined;
    account.granted = true;
  }
}

function rule(account: Account, seats: Seat[], round: Round): Ruling {
  const trip = account.tripped ? undefined : reasonToTrip(account, seats, round.survey);
  const tripped = account.tripped ?? trip;
  const queue = new Queue(account, seats, round, tripped);
  const chore = choreOf(account, seats, queue.picked, round.survey);
  const prepared = chore !== 'suspend' && chore !== 'mark';
  const grants = queue.picked.filter(({ forced }) => account.launched && (prepared || forced));

  const letGo = seats.every((seat) => seat.state === 'failed-hardware' || (seat.state === 'blocked' && seat.committed));
  const notice: Notice = {
    ...(!account.cancelled && haltNotice(account, tripped)),
    ...queueNotice(queue),
    withdrawn: (account.cancelled && letGo && !chore) || undefined,
  };
  return { account, grants, trip, chore, notice, watchful: queue.refusals.length > 0 };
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
  return { workers: say(reasons.workers), controlPlane: say(reasons.controlPlane), stuck: stuck || undefined };
}

function choreOf(account: Account, seats: Seat[], picked: Seat[], survey?: Survey): Chore | undefined {
  if (picked.some(({ forced }) => !forced)) {
    if (account.suspend.length > 0 && account.controllers !== 'suspended') return 'suspend';
    const closed = survey?.limits.some((limit) => limit.most === 0 && appliesTo(limit, account.kind));
    if (!account.marked && !closed) return 'mark';
  }
  if (account.untidy && seats.length > 0) return 'tidy';
  const still = picked.length === 0 && !seats.some(({ state }) => state === 'moving');
  if (still && account.controllers !== 'running') return 'restore';
  return seats.length === 0 && account.launched ? 'settle' : undefined;
}
