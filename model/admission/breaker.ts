import { listSome } from '../finding.js';
import { suspectNetwork } from '../silence.js';
import { comesBack, drains } from '../vocabulary.js';
import { type Account, isParkedSeat, type Seat } from './books.js';
import type { Survey } from './limits.js';

/** Why no more of the operation's machines should start, if that is so. With none queued there is nothing to stop. */
export function reasonToTrip(account: Account, seats: readonly Seat[], survey?: Survey): string | undefined {
  if (account.cancelled || !seats.some((seat) => seat.state === 'waiting' && !seat.started && !seat.forced)) return;

  const failed = seats.filter((seat) => isParkedSeat(seat) && !seat.down && !seat.excused).map(({ name }) => name);
  if (failed.length > account.maxFailures) {
    return `${failed.length} machines are parked (${listSome(failed)}), and maxFailures is ${account.maxFailures}`;
  }
  if (comesBack(account.kind) && account.first.length === 3 && account.first.every((name) => failed.includes(name))) {
    return `the first three machines (${listSome(account.first)}) are all parked`;
  }
  if (!survey || !drains(account.kind)) return undefined;
  const downBefore = new Set(seats.filter(({ down }) => down).map(({ name }) => name));
  const from = account.resumedAt ?? account.startedAt;
  return suspectNetwork(
    survey.silent.filter(({ name, since }) => since > from && !downBefore.has(name)),
    survey.size,
  );
}
