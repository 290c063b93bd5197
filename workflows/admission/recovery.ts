import { type Books, loseSeat, openAccount, seatsOf } from '../../model/admission/books.js';
import type { Recovered } from '../../model/admission/messages.js';
import { machineId } from '../../model/protocol.js';
import { signalled, surely } from '../proxies.js';
import { withdrawSignal } from '../signals.js';

/** Temporal allows 2,000 pending signals. The rest follow in later rounds. */
const AT_ONCE = 1000;

/** Fills empty books from the workflows that are open. Nothing is admitted or granted before this. */
export async function rebuild(cluster: string, books: Books): Promise<void> {
  await recoverStrays(cluster, books, await surely('Find the operations in flight').openOperations(cluster));
}

/** Enters operations that the books do not have. */
export async function recoverStrays(cluster: string, books: Books, ids: string[]): Promise<void> {
  for (const id of ids) {
    const recovered = await surely('Ask an operation and its machines where they stand').recover(cluster, id);
    if (recovered && !books.accounts.has(id)) enter(books, recovered);
  }
}

function enter(books: Books, { operation, report, tripped, done, spared, unstarted, machines }: Recovered): void {
  const account = openAccount(books, operation, [...machines.map(({ seated }) => seated), ...unstarted]);
  const controllers = account.suspend.length > 0 ? 'unknown' : 'running';
  Object.assign(account, report, { tripped, done, controllers, granted: true, untidy: true, spared });
  for (const { report } of machines) Object.assign(books.seats.get(report.name) ?? {}, report);
}

/** Takes back the seats of workflows that were terminated, and carries on for an operation that was. */
export async function reclaim(cluster: string, books: Books): Promise<void> {
  const accounts = [...books.accounts.values()].map(({ id, launched }) => ({
    id,
    unconfirmed: launched ? undefined : seatsOf(books, id).map(({ name }) => name),
  }));
  const abandoned = await surely('Look for terminated workflows').findAbandoned(cluster, accounts);
  for (const { name, operation } of abandoned.machines) loseSeat(books, name, operation);
  for (const { id, open } of abandoned.operations) {
    const account = books.accounts.get(id);
    if (!account) continue;
    account.launched = true;
    const running = new Set(open);
    for (const { name } of seatsOf(books, id)) if (open && !running.has(name)) loseSeat(books, name, id);
    // Nobody is left to resume it, or to pass on its cancel, so the safe way to finish is to let go.
    account.cancelled ||= account.paused || account.tripped !== undefined;
    const stranded = account.cancelled
      ? seatsOf(books, id).filter((seat) => seat.state === 'waiting' && !seat.insists)
      : [];
    await Promise.all(
      stranded.slice(0, AT_ONCE).map(({ name }) => signalled(machineId(cluster, name), withdrawSignal, id)),
    );
  }
}
