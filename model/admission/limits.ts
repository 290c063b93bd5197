import { listSome } from '../finding.js';
import type { Silence } from '../silence.js';
import { drains, type Kind } from '../vocabulary.js';
import type { Seat } from './books.js';

/** One budget that is in force, for one group of Nodes. */
export interface Limit {
  name: string;
  per?: string;
  value: string;
  kinds?: Kind[];
  most: number;
  until?: number;
  /** Its Nodes that are NotReady, or that somebody else has cordoned. */
  unavailable: string[];
}

/** What admission needs to know of the cluster. */
export interface Survey {
  size: number;
  limits: Limit[];
  notReady: string[];
  silent: Silence[];
}

export interface Refused {
  reason: string;
  /** It ends by itself. */
  timed: boolean;
}

interface Tally {
  limit: Limit;
  unavailable: Set<string>;
  /** Those of them that hold a slot or are parked. */
  held: Set<string>;
}

export const appliesTo = (limit: Limit, kind: Kind): boolean => drains(kind) && (limit.kinds?.includes(kind) ?? true);
const covers = ({ per, value }: Limit, seat: Seat): boolean =>
  per === undefined || (seat.labels?.[per] ?? '') === value;

/** Keeps count of the budgets through one round of grants. */
export class Allowance {
  readonly #tallies: Tally[];
  readonly #notReady: Set<string>;

  /** `seats` are those of machines that are in service or were, so not those that are joining. */
  constructor(survey: Survey, seats: readonly Seat[]) {
    this.#notReady = new Set(survey.notReady);
    const touched = seats.filter((seat) => seat.started || seat.state !== 'waiting');
    this.#tallies = survey.limits.map((limit) => {
      const own = touched.filter((seat) => covers(limit, seat));
      return {
        limit,
        unavailable: new Set([...limit.unavailable, ...own.map(({ name }) => name)]),
        held: new Set(own.filter(({ state }) => state !== 'waiting').map(({ name }) => name)),
      };
    });
  }

  refuses(seat: Seat, kind: Kind): Refused | undefined {
    if (this.#notReady.has(seat.name)) return undefined;
    for (const { limit, unavailable, held } of this.#tallies) {
      if (!appliesTo(limit, kind) || !covers(limit, seat)) continue;
      // One that counts already adds nothing, but a row of cordoned machines must still not drain all at once.
      const spent = unavailable.has(seat.name) ? held : unavailable;
      if (spent.size >= limit.most) return { reason: explain(limit, spent), timed: limit.until !== undefined };
    }
    return undefined;
  }

  take(seat: Seat): void {
    for (const { limit, unavailable, held } of this.#tallies) {
      if (!covers(limit, seat)) continue;
      unavailable.add(seat.name);
      held.add(seat.name);
    }
  }
}

function explain({ name, per, value, most, until }: Limit, spent: Set<string>): string {
  const where = per === undefined ? '' : ` in ${per}=${value}`;
  const ends = until === undefined ? '' : ` until ${new Date(until).toISOString()}`;
  const by = most > 0 ? `, and these are: ${listSome([...spent])}` : '';
  return `${name} allows ${most} unavailable${where}${ends}${by}`;
}
