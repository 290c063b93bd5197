import { listSome } from '../finding.js';
import { drains } from '../vocabulary.js';
import { type Account, isParkedSeat, type Seat } from './books.js';
import type { Allowance, Refused, Survey } from './limits.js';

/** What the operations of one round share. */
export interface Round {
  survey?: Survey;
  allowance: Allowance;
  /** The control-plane machine whose turn it is. It may wait for the very force-removal that `lent` lets by. */
  turn?: { seat: Seat; lent: boolean };
}

const NO_SURVEY: Refused = { reason: 'Kubernetes cannot be asked what is unavailable', timed: true };

/** Why the operation as a whole keeps this machine waiting, if it does. */
export function haltOf(account: Account, seat: Seat, trip = account.tripped): string | undefined {
  if (account.cancelled) return seat.insists ? undefined : 'the operation is cancelled';
  if (account.paused) return 'the operation is paused';
  // One that has started is no new victim, and leaving it half done helps nobody.
  return trip && !seat.started ? `the breaker is open until \`resume\`: ${trip}` : undefined;
}

/** One pass over an operation's waiting machines: each is picked, or has a reason to wait. */
export class Queue {
  readonly picked: Seat[] = [];
  readonly reasons = { workers: new Set<string>(), controlPlane: new Set<string>() };
  /** What the budgets said to those that nothing else held. */
  readonly refusals: Refused[] = [];
  readonly length: number;

  #moving: number;
  readonly #canaries: string[];
  readonly #othersComeFirst: boolean;
  readonly #workersLeft: string[];

  constructor(
    private readonly account: Account,
    seats: readonly Seat[],
    private readonly round: Round,
    private readonly tripped: string | undefined,
  ) {
    this.#moving = seats.filter(({ state, forced }) => state === 'moving' && !forced).length;
    this.#canaries = seats.filter(({ started, down }) => started && !down).map(({ name }) => name);
    this.#othersComeFirst = seats.some((seat) => !seat.last && !isParkedSeat(seat));
    // A dead worker holds nothing up. One that a rule holds does, since that rule lives in the control plane.
    this.#workersLeft = seats
      .filter((seat) => !seat.controlPlane && !seat.down && seat.state !== 'failed-hardware')
      .map(({ name }) => name);

    const waiting = seats.filter(({ state }) => state === 'waiting');
    // A dead machine proves nothing, so healthy ones are tried first while there is a canary.
    if (account.done < account.canary) waiting.sort((a, b) => Number(a.down ?? false) - Number(b.down ?? false));
    this.length = waiting.length;
    for (const seat of waiting) {
      const reason = this.#obstacle(seat);
      if (reason) this.reasons[seat.controlPlane ? 'controlPlane' : 'workers'].add(reason);
      else this.#pick(seat);
    }
  }

  #obstacle(seat: Seat): string | undefined {
    const halt = haltOf(this.account, seat, this.tripped);
    if (seat.controlPlane && this.account.kind === 'delete-cluster') {
      return seat.forced ? undefined : (halt ?? this.#workers());
    }
    if (seat.forced) return this.#turn(seat);
    return (
      this.#turn(seat) ?? halt ?? this.#footing(seat) ?? this.#canary(seat) ?? this.#parallel() ?? this.#budget(seat)
    );
  }

  #pick(seat: Seat): void {
    this.picked.push(seat);
    if (this.account.kind !== 'join') this.round.allowance.take(seat);
    if (seat.controlPlane) this.round.turn = { seat, lent: false };
    if (!seat.forced) this.#moving += 1;
    if (!seat.started && !seat.down) this.#canaries.push(seat.name);
  }

  #workers(): string | undefined {
    const left = this.#workersLeft;
    return left.length > 0 ? `the control plane goes after the workers: ${listSome(left)}` : undefined;
  }

  #turn(seat: Seat): string | undefined {
    const { turn } = this.round;
    if (!seat.controlPlane || !turn || turn.seat === seat || (seat.forced && turn.lent)) return undefined;
    return `it is the turn of ${turn.seat.name} in the control plane`;
  }

  /** One that is dead runs nothing, and one that has started may hold a turn or a budget that the others need. */
  #footing({ last, down, started }: Seat): string | undefined {
    const waits = last && !down && !started && this.#othersComeFirst;
    return waits ? 'machines that run Slipway or Temporal go last' : undefined;
  }

  /** A dead machine waits only for a canary that is under way: it may be what spends the budget that one needs. */
  #canary({ started, down }: Seat): string | undefined {
    const { done, canary } = this.account;
    const enough = down ? 1 : canary - done;
    const waits = done < canary && !started && this.#canaries.length >= enough;
    return waits ? `the canary must finish first: ${listSome(this.#canaries)}` : undefined;
  }

  #parallel(): string | undefined {
    const { maxParallel } = this.account;
    return this.#moving >= maxParallel ? `maxParallel is ${maxParallel}, and that many are moving` : undefined;
  }

  #budget(seat: Seat): string | undefined {
    const { kind } = this.account;
    if (!drains(kind)) return undefined;
    const refused = this.round.survey ? this.round.allowance.refuses(seat, kind) : NO_SURVEY;
    if (refused) this.refusals.push(refused);
    return refused?.reason;
  }
}
