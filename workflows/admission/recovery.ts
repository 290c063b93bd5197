import { sleep } from '@temporalio/workflow';
import {
  dropEntry,
  type Entry,
  entriesOf,
  grantOf,
  type Ledger,
  openAccount,
  RECOVERED,
} from '../../model/admission/ledger.js';
import type { Recovered } from '../../model/admission/messages.js';
import { MINUTE, SECOND } from '../../model/basics/duration.js';
import { machineId } from '../../model/operation/protocol.js';
import { backOff } from '../history.js';
import { announce, once, signalled, surely, tried } from '../proxies.js';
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
    let told: true | undefined;
    for (const since = Date.now(); !ledger.accounts.has(id); ) {
      const outcome = await tried(activities.recover(cluster, id));
      if ('value' in outcome) {
        if (outcome.value && !ledger.accounts.has(id)) enter(ledger, outcome.value);
        break;
      }
      const reason = `No machine starts until admission knows where operation ${id} stands: ${outcome.trouble}`;
      const stuck = Date.now() - since > MINUTE || undefined;
      board.tellAll([...ledger.accounts.keys(), ...ids], { reason, stuck });
      if (stuck && !told) await announce({ type: 'operation.stuck', cluster, operation: id, reason });
      told ||= stuck;
      await sleep(backOff(Date.now() - since, SECOND / 2, MINUTE), { summary: 'Until it asks again' });
    }
  }
}

function enter(
  ledger: Ledger,
  { operation, report, tripped, done, spared, unstarted, grants = [], awaitsGrants, machines }: Recovered,
): void {
  const account = openAccount(ledger, operation, [...machines.map(({ candidate }) => candidate), ...unstarted]);
  const controllers = account.suspend.length > 0 ? 'unknown' : 'running';
  Object.assign(account, report, { tripped, done, controllers, granted: true, untidy: true, spared, awaitsGrants });
  for (const { report } of machines)
    Object.assign(ledger.entries.get(report.name) ?? {}, report, report.recovered && RECOVERED);
  for (const [name, { whileDown }] of grants) {
    const entry = ledger.entries.get(name);
    if (entry?.operation !== operation.id || entry.state !== 'waiting' || entry.ticket !== 0) continue;
    Object.assign(entry, { state: 'moving', started: true, whileDown });
  }
}

/** Takes back the entries of workflows that were terminated, and carries on for an operation that was. */
export async function reclaim(cluster: string, ledger: Ledger): Promise<void> {
  const abandoned = await surely('Look for terminated workflows').findAbandoned([...ledger.accounts.keys()]);
  for (const { name, operation } of abandoned.machines) dropEntry(ledger, name, operation);
  for (const id of abandoned.operations) {
    const account = ledger.accounts.get(id);
    if (!account) continue;
    const inDoubt = account.launched ? [] : await endLaunch(cluster, ledger, id);
    account.launched = true;
    // Nobody is left to resume it, or to pass on its cancel, so the safe way to finish is to let go.
    account.cancelled ||= account.paused || account.tripped !== undefined;
    const grants = account.cancelled ? [] : inDoubt.map((entry) => grantOf(entry, true));
    if (grants.length > 0) await surely('Hand out slots again').grant(cluster, grants);
    const stranded = account.cancelled
      ? [...inDoubt, ...entriesOf(ledger, id).filter((entry) => entry.state === 'waiting' && !entry.insists)]
      : [];
    await Promise.all(
      stranded.slice(0, AT_ONCE).map(({ name }) => signalled(machineId(cluster, name), withdrawSignal, id)),
    );
  }
}

/** Its machines that have no workflow will get none. Resolves with those whose grants it may not have passed on. */
async function endLaunch(cluster: string, ledger: Ledger, id: string): Promise<Entry[]> {
  const names = entriesOf(ledger, id).map(({ name }) => name);
  const without = await surely('Find its machines that have no workflow').withoutWorkflow(cluster, id, names);
  for (const name of without) dropEntry(ledger, name, id);
  return entriesOf(ledger, id).filter(({ state, ticket }) => state === 'moving' && ticket === 0);
}
