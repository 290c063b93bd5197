import { describe, expect } from 'vitest';
import { Inventory } from '../../activities/admission/inventory.js';
import { describeRun, inputOf } from '../../adapters/temporal/runs.js';
import { INTERNAL } from '../../model/admission/messages.js';
import { admissionId, machineId, operationId } from '../../model/operation/protocol.js';
import { until } from '../../sandbox/until.js';
import { test } from '../support/fakes/scenario.js';
import { marked } from '../support/lifecycle.js';
import { touched } from '../support/stage.js';

const BATCH = Array.from({ length: 200 }, (_, at) => `a${at}`);
const LATER = ['z1', 'z2', 'z3'];
const ALONE = { timeout: 240_000, concurrent: false };

/** The worker calls itself busy, so after the first batch the rest wait for a minute. */
async function startHeld(startScenario, { hung = [], reset = '2m' } = {}) {
  const scenario = await startScenario({ machines: [...BATCH, ...LATER] });
  const { sandbox, slipway, cluster, temporal } = scenario;
  for (const name of hung) sandbox.machine(name).faults.hang = 'forever';
  Object.defineProperty(cluster.kube, 'backlog', { value: 1, configurable: true });
  const operation = await slipway.scaleDown([...BATCH, ...LATER], { timeouts: { unreachable: '2m', reset } });
  await operation.untilPhase('z1', 'queued', 'Slipway is busy');
  const inventory = new Inventory(temporal, 'fake');
  const hasWorkflow = (name) => inventory.hasWorkflow(cluster.name, name);
  const rest = () => Object.defineProperty(cluster.kube, 'backlog', { value: 0 });
  return { ...scenario, operation, inventory, hasWorkflow, rest };
}

describe('machines that wait only for the workers', () => {
  test('have no workflow, and are held, listed and open to orders all the same', ALONE, async ({ startScenario }) => {
    const { sandbox, slipway, temporal, operation, inventory, hasWorkflow } = await startHeld(startScenario);
    expect(await inventory.isHeld(slipway.cluster, 'z1')).toBe(true);
    expect(await inventory.isHeld(slipway.cluster, 'other')).toBe(false);
    const listed = async (name) => (await slipway.get(`/v1/operations?machine=${name}`)).body.operations;
    expect([await listed('z1'), await listed('other')]).toMatchObject([[{ id: operation.id }], []]);
    await until('a workflow for z2', () => slipway.cancelMachine('z2').catch(() => {}));
    expect(await hasWorkflow('z1')).toBe(false);
    await until('the metrics to count every machine', async () => {
      const counts = (await slipway.get('/metrics')).body.matchAll(/^slipway_machines\{.*\} (\d+)$/gm);
      return [...counts].reduce((sum, [, count]) => sum + Number(count), 0) === 203;
    });

    await temporal.workflow.getHandle(admissionId(slipway.cluster)).terminate();
    await inventory.reviveAdmission(slipway.cluster);

    expect(await operation.outcome(120_000)).toBe('succeeded');
    expect(operation.last.counts).toEqual({ done: 202, cancelled: 1 });
    expect(touched(sandbox).filter((name) => LATER.includes(name))).toEqual(['z1', 'z3']);
    const { events } = await slipway.workflowOf('z1').fetchHistory();
    expect(events.filter((event) => event.workflowExecutionSignaledEventAttributes)).toEqual([]);
  });

  test('get their workflows at a pause, and their slots at the resume', ALONE, async ({ startScenario }) => {
    const { sandbox, slipway, temporal, operation, hasWorkflow, rest } = await startHeld(startScenario);
    // A pause that came sooner would take their slots back.
    for (const name of BATCH)
      await until(`a workflow for ${name}`, () => describeRun(temporal, machineId(slipway.cluster, name)));
    await operation.pause();
    await until('a workflow for z3', () => hasWorkflow('z3'), 60_000);
    rest();
    await until('the first batch', () => touched(sandbox).length >= BATCH.length, 120_000);
    expect(touched(sandbox)).toEqual(BATCH.toSorted());
    await operation.resume();
    expect((await operation.untilState('succeeded', 120_000)).counts).toEqual({ done: 203 });
  });

  test('show as cancelled while a dead machine keeps their operation open', ALONE, async ({ startScenario }) => {
    const { sandbox, operation } = await startHeld(startScenario, { hung: ['a0'], reset: '10s' });
    await until('the reset of a0', () => sandbox.machine('a0').count('reset'));
    await operation.cancel();
    await operation.untilState('cancelled', 120_000);
    expect(await operation.phases()).toMatchObject({ a0: 'failed-hardware', z1: 'cancelled', z3: 'cancelled' });
    expect(touched(sandbox).filter((name) => LATER.includes(name))).toEqual([]);
  });

  test(
    'are let go of when their operation is terminated, unless one has a workflow',
    ALONE,
    async ({ startScenario }) => {
      const { sandbox, slipway, temporal, operation, rest } = await startHeld(startScenario);
      const handle = temporal.workflow.getHandle(operationId(operation.id));
      await handle.signal(INTERNAL.wanted, 'z2');
      await until('a workflow for z2', () => describeRun(temporal, machineId(slipway.cluster, 'z2')), 60_000);
      // Admission has yet to hear of this, so it sends the slot of z2 to the operation.
      await handle.terminate();
      rest();
      await until('the marks to go', async () => (await marked(sandbox)).length === 0, 120_000);
      expect(touched(sandbox).filter((name) => LATER.includes(name))).toEqual(['z2']);
      expect(await operation.phases()).toMatchObject({ z1: 'cancelled', z3: 'cancelled' });
    },
  );
});

/** A reboot of two machines whose workflow finds this news waiting, before it has started either. */
async function startLate(startScenario, news, remedy?) {
  const scenario = await startScenario({ machines: ['a', 'b'] });
  const { slipway, temporal } = scenario;
  const earlier = await slipway.reboot(['a', 'b']);
  await earlier.until('its end', ({ endedAt }) => endedAt);
  const input = await inputOf(temporal, await describeRun(temporal, operationId(earlier.id)));
  const id = [...earlier.id].reverse().join('');
  const grants = ['a', 'b'].map((name) => [name, { operation: id, ticket: 0 }]);
  const status = { ...input.status, id, ...news };
  await temporal.workflow.start('operation', {
    workflowId: operationId(id),
    taskQueue: 'fake',
    args: [{ ...input, operation: { ...input.operation, id, remedy }, status, grants: remedy ? [] : grants }],
    memo: { status },
    searchAttributes: { SlipwayCluster: [slipway.cluster], SlipwayOperation: [id] },
  });
  const reboots = () => scenario.sandbox.machines.map((machine) => machine.count('reboot'));
  return { ...scenario, reboots, operation: await slipway.operation(id) };
}

test.for([{ paused: true }, { tripped: 'too many failed' }])(
  'a grant that is overtaken by %j is given back',
  async (news, { startScenario }) => {
    const { slipway, temporal, operation, reboots } = await startLate(startScenario, news);
    const inventory = new Inventory(temporal, 'fake');
    await until('both to wait again', async () => {
      const holds = await inventory.holds(slipway.cluster);
      return holds.filter(({ state, started }) => state === 'waiting' && started === false).length === 2;
    });
    await operation.untilState('paused');
    expect(reboots()).toEqual([1, 1]);
    await operation.resume();
    await operation.untilState('succeeded');
    expect(reboots()).toEqual([2, 2]);
  },
);

test("a trigger learns of a cancel that comes before its machines' workflows", async ({ startScenario }) => {
  const remedy = { trigger: 'sick', rung: 0, decidedAt: Date.now() };
  const { sandbox, cluster, operation, reboots } = await startLate(startScenario, { cancelled: true }, remedy);
  await operation.until('its end', ({ endedAt }) => endedAt);
  for (const { uuid } of sandbox.machines) {
    const [latest] = await cluster.histories.of(uuid);
    expect(latest).toMatchObject({ operation: operation.id, trigger: 'sick', letGo: 'by a person' });
  }
  expect(reboots()).toEqual([1, 1]);
});
