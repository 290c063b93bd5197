import { listSome } from '../finding.js';
import type { Notice } from '../protocol.js';
import { drains } from '../vocabulary.js';
import { type Account, type Books, isParkedSeat, type Seat, seatsOf } from './books.js';
import { reasonToTrip } from './breaker.js';
import { Allowance, appliesTo, type Survey } from './limits.js';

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

const NO_SURVEY = 'Kubernetes cannot be asked what is unavailable';
const EMPTY: Survey = { size: 0, limits: [], notReady: [], silent: [] };

const namesOf = (seats: readonly Seat[]): string => listSome(seats.map(({ name }) => name));
const isActive = (seat: Seat): boolean => !isParkedSeat(seat);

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
  const round: Round = {
    survey,
    allowance: new Allowance(survey ?? EMPTY, inService),
    turn: all.filter((seat) => seat.controlPlane && (seat.started || seat.state !== 'waiting')),
  };
  const rulings = [...books.accounts.values()].map((account) => rule(account, seatsOf(books, account.id), round));

  const astir =
    all.some(({ state }) => state === 'moving') || rulings.some(({ grants, chore }) => grants.length > 0 || chore);
  for (const { notice } of rulings) if (astir) notice.stuck = undefined;
  return rulings;
}

/** Enters a ruling in the books. */
export function enterRuling({ account, grants, trip }: Ruling): void {
  account.tripped ??= trip;
  for (const seat of grants) {
    if (!seat.started && !seat.down && !seat.forced && account.first.length < 3) account.first.push(seat.name);
    seat.state = 'moving';
    seat.started = true;
    account.granted = true;
  }
}

/** What the operations of one round share. */
interface Round {
  survey?: Survey;
  allowance: Allowance;
  /** The control-plane machines that have started and are not final. */
  turn: Seat[];
}

function haltOf(account: Account, seat: Seat, trip = account.tripped): string | undefined {
  if (account.cancelled) return seat.insists ? undefined : 'the operation is cancelled';
  if (account.paused) return 'the operation is paused';
  // One that has started is no new victim, and leaving it half done helps nobody.
  return trip && !seat.started ? `the breaker is open until \`resume\`: ${trip}` : undefined;
}

function rule(account: Account, seats: Seat[], round: Round): Ruling {
  const trip = account.tripped ? undefined : reasonToTrip(account, seats, round.survey);
  const tripped = account.tripped ?? trip;
  const together = account.kind === 'delete-cluster';
  const picked: Seat[] = [];
  const reasons = { workers: new Set<string>(), controlPlane: new Set<string>() };
  let timed = false;
  let watchful = false;

  let moving = seats.filter(({ state, forced }) => state === 'moving' && !forced).length;
  const canaries = seats.filter(({ started, down }) => started && !down);
  const healthyLeft = seats.some(({ down }) => !down);
  const beforeLast = seats.filter((seat) => !seat.last && isActive(seat));
  // A dead worker holds nothing up. One that a rule holds does, since that rule lives in the control plane.
  const workersLeft = seats.filter((seat) => !seat.controlPlane && !seat.down && seat.state !== 'failed-hardware');

  const obstacle = (seat: Seat): string | undefined => {
    const ahead = seat.controlPlane && !together && round.turn.find((other) => other !== seat);
    if (ahead && !(seat.started && ahead.state === 'waiting'))
      return `it is the turn of ${ahead.name} in the control plane`;
    if (seat.forced) return undefined;
    const halt = haltOf(account, seat, tripped);
    if (halt) return halt;
    if (together && seat.controlPlane) {
      return workersLeft.length > 0 ? `the control plane goes after the workers: ${namesOf(workersLeft)}` : undefined;
    }
    if (seat.last && beforeLast.length > 0) return 'machines that run Slipway or Temporal go last';
    const trial = account.done < account.canary && healthyLeft && !seat.started;
    if (trial && (seat.down || account.done + canaries.length >= account.canary)) {
      return `the canary must finish first: ${namesOf(canaries)}`;
    }
    if (moving >= account.maxParallel) return `maxParallel is ${account.maxParallel}, and that many are moving`;
    if (!drains(account.kind)) return undefined;

    const refused = round.survey ? round.allowance.refuses(seat, account.kind) : { reason: NO_SURVEY, timed: true };
    timed ||= refused?.timed ?? false;
    watchful ||= refused !== undefined;
    return refused?.reason;
  };

  // Healthy machines are tried first while there is a canary, so that the reason given to the rest names it.
  const queue = seats.filter(({ state }) => state === 'waiting');
  if (account.done < account.canary) queue.sort((a, b) => Number(a.down ?? false) - Number(b.down ?? false));
  for (const seat of queue) {
    const reason = obstacle(seat);
    if (reason) {
      reasons[seat.controlPlane ? 'controlPlane' : 'workers'].add(reason);
      continue;
    }
    picked.push(seat);
    if (account.kind !== 'join') round.allowance.take(seat);
    if (seat.controlPlane) round.turn.unshift(seat);
    if (!seat.forced) moving += 1;
    if (!seat.started && !seat.down) canaries.push(seat);
  }

  const chore = choreOf(account, seats, picked, round.survey);
  const prepared = account.launched && chore !== 'suspend' && chore !== 'mark';
  const say = (set: Set<string>): string | undefined =>
    set.size > 0 ? `Queued: ${listSome([...set], 3, '; ')}` : undefined;
  const letGo = seats.every((seat) => seat.state === 'failed-hardware' || (seat.state === 'blocked' && seat.committed));
  return {
    account,
    grants: picked.filter((seat) => prepared || (seat.forced && account.launched)),
    trip,
    chore,
    watchful,
    notice: {
      halted: account.cancelled ? undefined : account.paused ? 'paused' : tripped ? 'breaker' : undefined,
      reason: tripped && !account.cancelled ? `The breaker is open until \`resume\`: ${tripped}` : undefined,
      workers: say(reasons.workers),
      controlPlane: say(reasons.controlPlane),
      stuck: (queue.length > 0 && picked.length === 0 && !timed) || undefined,
      withdrawn: (account.cancelled && letGo && !chore) || undefined,
    },
  };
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
