import { sleep } from '@temporalio/workflow';
import { dropEntry, entriesOf, grantOf, type Ledger, openAccount, RECOVERED } from '../../model/admission/ledger.js';
import type { Recovered } from '../../model/admission/messages.js';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { machineId } from '../../model/operation/protocol.js';
import { backOff } from '../history.js';
import { once, signalled, surely, tried } from '../proxies.js';
import { withdrawSignal } from '../signals.js';
import type { NoticeBoard } from './board.js';

/** Temporal allows 2,000 pending signals. The rest follow in later rounds. */
const AT_ONCE = 1000;

/** Fills an empty ledger from the workflows that are open. Nothing is admitted or granted before this. */
export async function rebuild(cluster: string, ledger: Ledger, board: NoticeBoard): Promise<void> {
  await recoverStrays(cluster, ledger, board, await surely('Find the operations in flight').openOperations(cluster));
}

/** Enters operations that the ledger does not have. A workflow that cannot answer holds up all, so all are told of it. */
export async function recoverStrays(cluster: string, ledger: Ledger, board: NoticeBoard, ids: string[]): Promise<void> {
  const activities = once('Ask an operation and its machines where they stand');
  for (const id of ids) {
    for (const since = Date.now(); !ledger.accounts.has(id); ) {
      const outcome = await tried(activities.recover(cluster, id));
      if ('value' in outcome) {
        if (outcome.value && !ledger.accounts.has(id)) enter(ledger, outcome.value);
        break;
      }
      const reason = `No machine starts until admission knows where operation ${id} stands: ${outcome.trouble}`;
      board.tellAll([...ledger.accounts.keys(), ...ids], reason);
      await sleep(backOff(Date.now() - since, SECOND / 2, MINUTE), { summary: 'Until it asks again' });
    }
  }
}

function enter(
  ledger: Ledger,
  { operation, report, tripped, done, spared, unstarted, granted = [], awaitsGrants, machines }: Recovered,
): void {
  const account = openAccount(ledger, operation, [...machines.map(({ candidate }) => candidate), ...unstarted]);
  const controllers = account.suspend.length > 0 ? 'unknown' : 'running';
  Object.assign(account, report, { tripped, done, controllers, granted: true, untidy: true, spared, awaitsGrants });
  for (const { report } of machines)
    Object.assign(ledger.entries.get(report.name) ?? {}, report, report.recovered && RECOVERED);
  for (const entry of granted.flatMap((name) => ledger.entries.get(name) ?? [])) {
    if (entry.state === 'waiting' && entry.ticket === 0) Object.assign(entry, { state: 'moving', started: true });
  }
}

/** Takes back the entries of workflows that were terminated, and carries on for an operation that was. */
export async function reclaim(cluster: string, ledger: Ledger): Promise<void> {
  const abandoned = await surely('Look for terminated workflows').findAbandoned([...ledger.accounts.keys()]);
  for (const { name, operation } of abandoned.machines) dropEntry(ledger, name, operation);
  for (const id of abandoned.operations) {
    const account = ledger.accounts.get(id);
    if (!account) continue;
    if (!account.launched) await endLaunch(cluster, ledger, id);
    account.launched = true;
    // Nobody is left to resume it, or to pass on its cancel, so the safe way to finish is to let go.
    account.cancelled ||= account.paused || account.tripped !== undefined;
    const stranded = account.cancelled
      ? entriesOf(ledger, id).filter((entry) => entry.state === 'waiting' && !entry.insists)
      : [];
    await Promise.all(
      stranded.slice(0, AT_ONCE).map(({ name }) => signalled(machineId(cluster, name), withdrawSignal, id)),
    );
  }
}

/** Its machines that have no workflow will get none, and grants that went by way of it may not have arrived. */
async function endLaunch(cluster: string, ledger: Ledger, id: string): Promise<void> {
  const names = entriesOf(ledger, id).map(({ name }) => name);
  const without = await surely('Find its machines that have no workflow').withoutWorkflow(cluster, id, names);
  for (const name of without) dropEntry(ledger, name, id);
  const grants = entriesOf(ledger, id)
    .filter(({ state, ticket }) => state === 'moving' && ticket === 0)
    .map((entry) => grantOf(entry, true));
  if (grants.length > 0) await surely('Hand out slots again').grant(cluster, grants);
}
