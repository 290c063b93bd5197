import { listSome } from '../finding.js';
import { suspectNetwork } from '../silence.js';
import { comesBack, drains } from '../vocabulary.js';
import { type Account, isParkedSeat, type Seat } from './books.js';
import type { Survey } from './limits.js';

/** Why no more of the operation's machines should start, if that is so. With none queued there is nothing to stop. */
export function reasonToTrip(account: Account, seats: readonly Seat[], survey?: Survey): string | undefined {
  if (account.cancelled || !seats.some((seat) => seat.state === 'waiting' && !seat.started && !seat.forced)) return;

  // Machines that park in a network fault are only its symptom, so it is named first.
  return (survey && drains(account.kind) && silence(account, seats, survey)) || failures(account, seats);
}

function silence({ resumedAt, startedAt }: Account, seats: readonly Seat[], survey: Survey): string | undefined {
  const downBefore = new Set(seats.filter(({ down }) => down).map(({ name }) => name));
  const fresh = survey.silent.filter(({ name, since }) => since > (resumedAt ?? startedAt) && !downBefore.has(name));
  return suspectNetwork(fresh, survey.size);
}

function failures({ kind, maxFailures, first, forcedOut = [] }: Account, seats: readonly Seat[]): string | undefined {
  const parked = seats.filter((seat) => isParkedSeat(seat) && !seat.down && !seat.excused).map(({ name }) => name);
  const failed = [...new Set([...forcedOut, ...parked])];
  const fate = forcedOut.length > 0 ? 'parked or force-removed' : 'parked';
  if (failed.length > maxFailures) {
    return `${failed.length} machines are ${fate} (${listSome(failed)}), and maxFailures is ${maxFailures}`;
  }
  const doomed = comesBack(kind) && first.length === 3 && first.every((name) => failed.includes(name));
  return doomed ? `the first three machines (${listSome(first)}) are all ${fate}` : undefined;
}
