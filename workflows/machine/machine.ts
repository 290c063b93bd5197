import { CancellationScope, condition } from '@temporalio/workflow';
import { baselineOf, checkpointOf, type MachineInput } from '../../model/machine/checkpoint.js';
import { forceOrderIn } from '../../model/machine/orders.js';
import { outcomeOf } from '../../model/machine/reasons.js';
import type { Force } from '../../model/machine/steps.js';
import { deletesCluster, destroys } from '../../model/operation/kinds.js';
import type { MachineResult } from '../../model/operation/protocol.js';
import { Orders } from './orders.js';
import { Run } from './run.js';
import { RUNBOOKS } from './runbooks/index.js';

type Ending = Pick<MachineResult, 'phase' | 'reason'>;

/**
 * An order cancels the course that the machine is on. Once it is obeyed, the course is taken from the top, and the
 * steps that are behind it give their results at once. A run that has continued as new starts in the same way.
 */
export async function machine(input: MachineInput): Promise<MachineResult> {
  const run = new Run(checkpointOf(input));
  const orders = new Orders(run);
  if (input.drainsSince) run.status.logPhase();
  // Temporal's own Cancel is taken as an order like any other, so it never tears a step in half.
  return CancellationScope.nonCancellable(async () => {
    if (input.givesBack) await run.slot.queue({ started: false });
    for (;;) {
      await run.keepHistoryShort();
      if (await orders.obeyNext()) continue;
      const ending = await orders.untilTheNext(() => follow(run, orders));
      if (ending) return run.end(ending.phase, ending.reason);
    }
  });
}

async function follow(run: Run, orders: Orders): Promise<Ending | undefined> {
  const { course, operation } = run.state;
  if (course.is === 'force-remove') return forceRemove(run, orders, course.force);
  if (course.is === 'let-go') {
    const goesOn = course.touched && course.dismissed && !destroys(operation.kind);
    await run.until('letGo', { touched: course.touched, leftBy: goesOn ? operation.remedy?.trigger : undefined });
    return { phase: 'cancelled', reason: course.farewell };
  }
  if (operation.forceRemove && operation.remedy) {
    await run.slot.acquire();
    run.state.inbox.forceRemove ??= forceOrderIn(operation.forceRemove);
  }
  // A force-removal that could not be checked yet must never fall through to a runbook, which wipes.
  await condition(() => !operation.forceRemove);
  await RUNBOOKS[operation.kind](run);
  return { phase: 'done', reason: outcomeOf(operation, run.state.progress.release?.result?.proven === false) };
}

/** For a machine that is dead. The order is what frees its volumes in seconds, and only ever after the fence. */
async function forceRemove(run: Run, orders: Orders, force: Force): Promise<Ending | undefined> {
  const before = baselineOf(run.state);
  const { off, alive } = await run.until('fence', { force, before });
  if (alive) return orders.refuseForce(alive);
  if (!deletesCluster(run.operation.kind)) {
    const { alive } = await run.until('forceWorkloadsOff', { force, off });
    if (alive) return orders.refuseForce(alive);
    if (run.machine.controlPlane) run.state.status.etcdSnapshot = (await run.until('removeMember', { before })).file;
  }
  await run.finishWith('expel', force);
  const fence = off ? 'It was confirmed off' : 'It was not confirmed off';
  return { phase: 'force-removed', reason: `Force-removed by ${force.by}. ${fence}, and it is not known to be wiped` };
}
