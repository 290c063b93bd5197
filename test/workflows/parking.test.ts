import { expect } from 'vitest';
import { pathOf } from '../../adapters/kubernetes/paths.js';
import { until } from '../../sandbox/until.js';
import { barePod } from '../../sandbox/workloads.js';
import { test } from '../support/fakes/scenario.js';
import { actionsOf, marked } from '../support/lifecycle.js';
import { deletePod, marksOn, nodeOf, realCalls, resetsOf } from '../support/looks.js';
import { HUNG, PROTECTED } from '../support/troubles.js';

const HELD = { annotations: { 'slipway/hold': 'not yet' } };
const SHORT = { timeouts: { unreachable: '2s', reset: '3s' } };

const untilSilent = (sandbox, name) =>
  until(`${name} to be missed`, async () =>
    (await nodeOf(sandbox, name)).status.conditions.some(({ status }) => status === 'Unknown'),
  );

test('a machine that is dead at the start or dies in its drain parks, and goes on by itself if it turns up', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({ machines: ['dead', 'dying', 'ok', 'stays'] });
  await barePod(sandbox, 'slow', { on: 'dying', graceSeconds: 600, stopMs: Infinity });
  sandbox.machine('dead').die();
  await untilSilent(sandbox, 'dead');

  const operation = await slipway.scaleDown(['dead', 'dying', 'ok'], SHORT);
  await until('the eviction', () => realCalls(sandbox).length > 0);
  sandbox.machine('dying').die();

  await operation.untilPhase('dying', 'failed-hardware', 'No sign of life');
  await operation.untilState('needs-attention');
  expect(await operation.phases()).toEqual({ dead: 'failed-hardware', dying: 'failed-hardware', ok: 'done' });
  expect(realCalls(sandbox).map(({ verb }) => verb)).toEqual(['evict']);
  expect(await marksOn(sandbox, 'dead')).toContain('cordon');

  sandbox.machine('dead').recover();
  await operation.untilPhase('dead', 'done');
  await slipway.forceRemove('dying');
  await operation.untilState('succeeded');
  expect(operation.last.counts).toEqual({ done: 2, 'force-removed': 1 });
  expect(resetsOf(sandbox, 'dead', 'dying')).toEqual([1, 0]);
});

test('a machine that comes back unwiped is never called released, and only a retry resets it again', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({ machines: [{ name: 'a', faults: { unwiped: true } }, 'b'] });

  const operation = await slipway.scaleDown(['a', 'b']);
  expect(await operation.outcome()).toBe('needs-attention');
  expect(await operation.machine('a')).toMatchObject({
    phase: 'failed-hardware',
    reason: expect.stringContaining('unwiped'),
  });
  expect((await slipway.machines({ state: 'released' })).map(({ name }) => name)).toEqual(['b']);
  expect(await marksOn(sandbox, 'a')).toContain('cordon');

  expect((await slipway.post('machines/a/force-remove')).status).toBe(409);
  await slipway.workflowOf('a').signal('forceRemove');
  await operation.untilPhase('a', 'failed-hardware', 'forceRemove was refused');
  await slipway.workflowOf('a').signal('retry', { policy: { maxParalel: 1 } });
  await operation.untilPhase('a', 'failed-hardware', /retry was refused.*maxParalel/);
  expect(resetsOf(sandbox, 'a')).toEqual([1]);

  sandbox.machine('a').faults.unwiped = false;
  await Promise.all([slipway.retry('a'), slipway.retry('a')]);
  await operation.untilState('succeeded');
  expect(resetsOf(sandbox, 'a')).toEqual([2]);
});

test('a dropped call is sent again, and a call whose reply is lost is not', async ({ startScenario }) => {
  const machines = [
    { name: 'deaf', faults: { ignoreCalls: 1 } },
    { name: 'mute', faults: { loseReplies: 1 } },
  ];
  const { sandbox, slipway } = await startScenario({ machines });

  const operation = await slipway.scaleDown(['deaf', 'mute']);

  expect(await operation.outcome()).toBe('succeeded');
  expect(sandbox.machine('deaf').log.map(({ action }) => action)).toEqual(['dropped', 'reset']);
  expect(sandbox.machine('mute').log.map(({ action }) => action)).toEqual(['reset']);
});

test.for([
  ['its old name', 'a'],
  ['a new name', 'renamed'],
])(
  'a machine whose kubelet has registered again under %s is alive, and is not force-removed',
  async ([, name], { startScenario }) => {
    const { sandbox, slipway } = await startScenario({ machines: [{ name: 'a', ...HELD }] });
    const machine = sandbox.machine('a');
    await (await slipway.scaleDown(['a'])).untilPhase('a', 'blocked');
    machine.faults.apiSilent = true;
    machine.setKubeletDead(true);
    await sandbox.kube.call('DELETE', pathOf('nodes', { name: 'a' }));
    machine.name = name;
    machine.setKubeletDead(false);
    await until('its new Node', () => sandbox.kubelets.of(machine).settled);
    await until('Slipway to see it', async () => (await slipway.machines()).some((seen) => seen.name === name));

    expect(await slipway.post('machines/a/force-remove')).toMatchObject({
      status: 409,
      body: { detail: expect.stringContaining(`the Node Lease of ${name} is current`) },
    });
  },
);

test('a parked machine continues as new however often it is prodded, and still takes orders', async ({
  startScenario,
}) => {
  const { sandbox, slipway, temporal } = await startScenario({ machines: [{ name: 'a', faults: { unwiped: true } }] });
  const operation = await slipway.scaleDown(['a']);
  const { since } = await operation.untilPhase('a', 'failed-hardware');
  const { runId } = await slipway.workflowOf('a').describe();

  await until('a new run', async () => {
    await slipway.workflowOf('a').signal('forceRemove');
    return (await slipway.workflowOf('a').describe()).runId !== runId;
  });

  expect(await operation.machine('a')).toMatchObject({ phase: 'failed-hardware', since });
  expect(resetsOf(sandbox, 'a')).toEqual([1]);
  await slipway.forceRemove('a', { evenIfAlive: true });
  await operation.untilState('succeeded');
  expect(operation.last.counts).toEqual({ 'force-removed': 1 });
  expect(
    (await temporal.workflow.count(`SlipwayOperation="${operation.id}" AND SlipwayPhase="failed-hardware"`)).count,
  ).toBe(0);
});

test('only a new boot id proves a reboot, and a machine that never returns gives up its place', async ({
  startScenario,
}) => {
  const machines = [
    { name: 'a', ...HUNG },
    { name: 'b', bootMs: 1 },
    'w1',
    'w2',
    'w3',
    { name: 'c', faults: { ignoreCalls: Infinity } },
  ];
  const { sandbox, slipway } = await startScenario({ machines });
  await sandbox.kube.patch(pathOf('nodes', { name: 'w1' }), { spec: { unschedulable: true } });
  const policy = { maxParallel: 2, maxFailures: 1, timeouts: { reset: '4s' } };

  const operation = await slipway.reboot(['a', 'b', 'w1', 'w2', 'w3', 'c'], policy);
  await operation.until('all to come to rest', ({ counts }) => counts.done === 4 && counts['failed-hardware'] === 2);

  expect(await operation.phases()).toMatchObject({ a: 'failed-hardware', b: 'done', c: 'failed-hardware' });
  expect((await operation.machine('c')).reason).toContain('still runs on the same boot');
  expect(actionsOf(sandbox.machine('b'))).toEqual(['reboot']);
  // The cordon on w1 is the operator's own.
  expect(await marked(sandbox)).toEqual(['a', 'c', 'w1']);
});

test('a machine that wakes while its power is being cut is removed, and not left off as refused', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({
    machines: [{ name: 'w1', faults: { powerOffMs: 3000 } }, 'w2'],
    bmcs: true,
  });
  const machine = sandbox.machine('w1');
  machine.die();
  await untilSilent(sandbox, 'w1');

  const operation = await slipway.forceRemove('w1');
  await until('the power-off', () => machine.count('power-off'));
  if (machine.poweredOn) machine.recover();

  await operation.untilPhase('w1', 'force-removed', 'It was confirmed off');
});

test('with no BMCs, onFailedHardware leaves the machine parked and says why', async ({ startScenario }) => {
  const { slipway } = await startScenario({ machines: [{ name: 'w1', ...HUNG }, 'w2'] });
  const operation = await slipway.scaleDown(['w1'], { onFailedHardware: 'force-remove', timeouts: { reset: '1s' } });
  await operation.untilPhase('w1', 'failed-hardware', 'there is no way to fence it, since the cluster has no `power`');
});

test('a machine that takes the name and address of a queued one is not cordoned, wiped or deleted', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({ machines: ['first', 'a'] });
  await barePod(sandbox, 'gate', { on: 'first', ...PROTECTED });
  const operation = await slipway.scaleDown(['first', 'a'], { maxParallel: 1 });
  await operation.untilReason('first', 'default/gate');
  await operation.pause();
  await operation.untilState('paused');
  const { uuid } = sandbox.machine('a');
  const newcomer = await sandbox.replaceMachine('a');
  await deletePod(sandbox, 'gate');
  await operation.resume();

  await operation.untilPhase('a', 'blocked', `its system UUID was ${uuid} and is ${newcomer.uuid}`);
  await operation.untilPhase('first', 'done');
  await slipway.retry('a');
  await operation.until('the retry to be blocked too', ({ machines }) => {
    const { phase, timeline } = machines.find(({ name }) => name === 'a');
    return phase === 'blocked' && timeline.filter((entry) => entry.phase === 'blocked').length === 2;
  });
  await slipway.cancelMachine('a');
  await operation.untilState('succeeded');

  expect(newcomer.log).toEqual([]);
  expect(await marksOn(sandbox, 'a')).toEqual([]);
});

test('local data that appears after the plan stops the wipe', async ({ startScenario }) => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'b'] });
  await barePod(sandbox, 'gate', { on: 'a', ...PROTECTED });
  const operation = await slipway.scaleDown(['a', 'b']);
  await operation.untilReason('a', 'default/gate');
  await barePod(sandbox, 'late', { on: 'a', volume: 'local' });
  await deletePod(sandbox, 'gate');

  await operation.untilPhase('a', 'blocked', /local-data.*default\/.*late/);
  await operation.untilPhase('b', 'done');
  expect(resetsOf(sandbox, 'a')).toEqual([0]);

  await slipway.retry('a', { policy: { allowDataLoss: true } });
  await operation.untilState('succeeded');
});

test('a machine that is found wiped in a reboot names both ways out, and each ends it', async ({ startScenario }) => {
  const { sandbox, slipway } = await startScenario({ machines: ['mended', 'lost', 'stays', 'stays-too'] });
  const names = ['mended', 'lost'];
  for (const name of names) sandbox.machine(name).reboot = sandbox.machine(name).reset;

  const operation = await slipway.reboot(names, { maxParallel: 2 });

  for (const name of names) await operation.untilPhase(name, 'failed-hardware', 'Give it a config, or force-remove it');
  sandbox.machine('mended').join();
  await untilSilent(sandbox, 'lost');
  await slipway.forceRemove('lost');
  await operation.untilState('succeeded');
  expect(await operation.phases()).toEqual({ mended: 'done', lost: 'force-removed' });
});
