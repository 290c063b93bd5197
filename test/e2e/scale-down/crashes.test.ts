import { setTimeout as outlast } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { dataConverter } from '../../../adapters/temporal/codec.js';
import { INTERNAL } from '../../../model/admission/messages.js';
import { AHEAD_OF_TASK, operationId } from '../../../model/operation/protocol.js';
import { addressOf } from '../../../model/operation/unsealed.js';
import { until } from '../../../sandbox/until.js';
import { barePod, deployment } from '../../../sandbox/workloads.js';
import { deletePod, resetsOf } from '../../support/looks.js';
import { useScenarios } from '../../support/scenario.js';
import { HUNG, PROTECTED } from '../../support/troubles.js';

const BUNDLE = fileURLToPath(new URL('../../../dist/worker/workflow-bundle.js', import.meta.url));
Runtime.install({ logger: new DefaultLogger('ERROR') });
const startScenario = useScenarios({ durable: true });
const hung = (name) => ({ name, ...HUNG });
const parkings = ({ machines }) =>
  machines
    .flatMap(({ timeline }) => timeline)
    .filter(({ phase }) => phase === 'failed-hardware' || phase === 'blocked');

test('kill -9 just after a cordon and just after a reset call loses nothing and resets nothing twice', async () => {
  const names = ['a', 'b', 'c', 'd'];
  const { sandbox, slipway } = await startScenario({
    machines: [...names.map((name) => ({ name, bootMs: 1500 })), 'stays'],
  });
  await deployment(sandbox, 'web', { on: [...names, 'stays'], stopMs: 300 });
  const operation = await slipway.scaleDown(names);
  await until('a cordon', () => sandbox.cluster.nodes.get('b')?.spec?.unschedulable);
  await slipway.kill();
  const killed = new Promise((resolve) => sandbox.machine('c').once('action', () => resolve(slipway.kill())));
  await slipway.restart();
  await killed;
  await slipway.restart();

  await operation.untilState('succeeded', 90_000);

  expect(operation.last.counts).toEqual({ done: 4 });
  for (const name of names) expect(sandbox.machine(name).log).toMatchObject([{ action: 'reset', pods: [] }]);
  expect(parkings(operation.last)).toEqual([]);
});

test('outages of the Talos API, Kubernetes and Temporal that outlast every timeout park no machine', async () => {
  const { sandbox, slipway, temporalServer } = await startScenario({ machines: [hung('a'), 'b', 'stays'] });
  await barePod(sandbox, 'gate', { on: 'b', ...PROTECTED });
  const timeouts = { unreachable: '5s', drain: '5s', reset: '5s' };
  const operation = await slipway.scaleDown(['a', 'b'], { timeouts });
  await until('the reset', () => sandbox.machine('a').count('reset'));

  sandbox.platforms[0].setTrouble('outage');
  await sandbox.controlPlane.killApiServer();
  await operation.untilPhase('a', 'resetting', 'Cannot look');
  await operation.untilPhase('b', 'draining', 'Cannot look');
  await outlast(6000);
  await temporalServer.kill();
  await sandbox.controlPlane.startApiServer();
  await outlast(3000);
  await deletePod(sandbox, 'gate');
  sandbox.machine('a').recover();
  sandbox.platforms[0].setTrouble(undefined);
  await temporalServer.restart();

  await operation.untilState('succeeded', 90_000);
  expect(parkings(operation.last)).toEqual([]);
  expect(resetsOf(sandbox, 'a', 'b')).toEqual([1, 1]);
});

test('on SIGTERM a worker ends cleanly, and another carries on with its waits', async () => {
  const { sandbox, slipway, startAnother } = await startScenario({ machines: [hung('a'), hung('b')] });
  const operation = await slipway.scaleDown(['a', 'b']);
  await until('the resets', () => resetsOf(sandbox, 'a', 'b').every(Boolean));
  await startAnother('worker');

  expect(await slipway.service.stop()).toBe(0);
  for (const machine of sandbox.machines) machine.recover();
  await until('both Nodes to go, with only the other worker left', () => sandbox.cluster.nodes.size === 0);
  await slipway.restart();

  await operation.untilState('succeeded');
  expect(resetsOf(sandbox, 'a', 'b')).toEqual([1, 1]);
});

test.each([
  ['waits', 'no address'],
  ['has begun', 'an address'],
  ['has begun', 'no address'],
])(
  'a query that meets a dead worker and a task that %s, for a signal with %s, leaves a history that replays',
  async (task, address) => {
    const { sandbox, slipway, temporal, startAnother } = await startScenario({ machines: [hung('a')] });
    const operation = await slipway.scaleDown(['a']);
    await until('the reset', () => resetsOf(sandbox, 'a')[0]);
    const handle = temporal.workflow.getHandle(operationId(operation.id));
    const other = await startAnother('worker');
    await handle.signal('resume');
    await until('it to rest', async () => (await handle.fetchHistory()).events.at(-1).timerStartedEventAttributes);
    await slipway.service.kill();
    await outlast(500);

    // The query waits 6 s for the dead worker, and reaches the other before the first signal's task does.
    const query = handle.query(INTERNAL.standing).catch(({ message }) => message);
    await outlast(3000);
    // With no address, the signal also starts a local activity.
    await handle.signal('pause', address === 'no address' ? {} : { to: addressOf('pause', operation.id) });
    if (task === 'has begun') {
      const { taskQueue } = (await handle.fetchHistory()).events.at(-1).workflowTaskScheduledEventAttributes;
      const poll = () => temporal.workflowService.pollWorkflowTaskQueue({ namespace: 'default', taskQueue });
      await until(
        'the dead worker to take it',
        async () => !(await temporal.withDeadline(Date.now() + 30_000, poll)).query,
      );
    }
    expect(await query).toContain(AHEAD_OF_TASK);
    await handle.signal('resume', { to: addressOf('resume', operation.id) });
    await until('both signals to be taken up', async () => (await handle.describe()).memo.status.notes.length === 3);

    expect(other.log).not.toMatch(/Nondeterminism|panic/);
    await Worker.runReplayHistory({ workflowBundle: { codePath: BUNDLE }, dataConverter }, await handle.fetchHistory());
    await slipway.restart();
    sandbox.machine('a').recover();
    await operation.untilState('succeeded');
  },
);

test('a queued machine, whose history holds no command, answers a query after a restart', async () => {
  const { sandbox, slipway } = await startScenario({ machines: [hung('a'), hung('b')] });
  await slipway.scaleDown(['a', 'b'], { maxParallel: 1 });
  await until('the reset', () => resetsOf(sandbox, 'a')[0]);
  await slipway.restart();

  expect((await slipway.workflowOf('b').query(INTERNAL.standing)).report.state).toBe('waiting');
});

test("of a retry and an operation's cancel that reach a machine together, the later one holds", async () => {
  const names = ['spared', 'retried'];
  const { sandbox, slipway } = await startScenario({ machines: names });
  for (const machine of sandbox.machines) machine.die();
  const operation = await slipway.scaleDown(names, { timeouts: { unreachable: '2s' } });
  await operation.until('both to park', ({ counts }) => counts['failed-hardware'] === 2);

  // With no worker, neither order is acted on before the other has come.
  await slipway.service.stop();
  const retry = (name) => slipway.workflowOf(name).signal('retry', { policy: { timeouts: { unreachable: '20s' } } });
  await retry('spared');
  for (const name of names) await slipway.workflowOf(name).signal(INTERNAL.withdraw, operation.id);
  await retry('retried');
  for (const machine of sandbox.machines) machine.recover();
  await slipway.restart();

  await operation.untilState('succeeded');
  expect(await operation.phases()).toEqual({ spared: 'cancelled', retried: 'done' });
  expect(resetsOf(sandbox, ...names)).toEqual([0, 1]);
});
