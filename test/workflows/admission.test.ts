import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { pino } from 'pino';
import { expect } from 'vitest';
import { Inventory } from '../../activities/admission/inventory.js';
import { askAdmission } from '../../adapters/temporal/admission.js';
import { decoded } from '../../adapters/temporal/history.js';
import { Outage } from '../../model/basics/errors.js';
import { admissionId, machineId, operationId } from '../../model/operation/protocol.js';
import { until } from '../../sandbox/until.js';
import { barePod } from '../../sandbox/workloads.js';
import { test } from '../support/fakes/scenario.js';
import { actionsOf, marked, numbered, watchCordons } from '../support/lifecycle.js';
import { deletePod, marksOn, resetsOf } from '../support/looks.js';
import { cordoned, gate, kill, touched } from '../support/stage.js';
import { HUNG, PROTECTED } from '../support/troubles.js';

const ZONE = 'topology.kubernetes.io/zone';
const BY_ZONE = { budgets: [{ maxUnavailable: 1, per: ZONE, kinds: ['scale-down', 'reboot'] }] };
const FORCE = { onFailedHardware: 'force-remove', timeouts: { unreachable: '2s' } };
const zoned = (...names) => names.map((name) => ({ name, labels: { [ZONE]: name[0] } }));

test('after admission is terminated, machines stay held, maxParallel still holds, and the rest finish', async ({
  startScenario,
}) => {
  const { sandbox, slipway, temporal } = await startScenario({ machines: ['a', 'b', 'c', 'other'] });
  await barePod(sandbox, 'gate', { on: 'a', ...PROTECTED });
  const operation = await slipway.scaleDown(['a', 'b', 'c'], { maxParallel: 1 });
  await operation.untilReason('a', 'default/gate');

  await temporal.workflow.getHandle(admissionId(slipway.cluster)).terminate();

  expect((await slipway.post('operations', { kind: 'scale-down', machines: ['c'] })).body.blockers).toMatchObject([
    { code: 'busy' },
  ]);
  expect(await (await slipway.scaleDown(['other'])).outcome()).toBe('succeeded');
  expect(await operation.phases()).toEqual({ a: 'draining', b: 'queued', c: 'queued' });
  await temporal.workflow.getHandle(admissionId(slipway.cluster)).terminate();
  await deletePod(sandbox, 'gate');
  await operation.untilState('succeeded');
  expect(resetsOf(sandbox, 'a', 'b', 'c')).toEqual([1, 1, 1]);
});

test("a terminated machine gives up its slot and loses Slipway's marks, and a terminated operation's machines finish", async ({
  startScenario,
}) => {
  const { sandbox, slipway, temporal } = await startScenario({ machines: ['a', 'b', 'c'] });
  await Promise.all(['a', 'b'].map((name) => barePod(sandbox, `gate-${name}`, { on: name, ...PROTECTED })));
  const operation = await slipway.scaleDown(['a', 'b', 'c'], { maxParallel: 1 });
  await operation.untilReason('a', 'default/gate-a');

  await slipway.workflowOf('a').terminate();
  await operation.untilReason('b', 'default/gate-b');
  await until('a to be let go of', async () => (await marksOn(sandbox, 'a')).length === 0);
  await temporal.workflow.getHandle(operationId(operation.id)).terminate();
  await deletePod(sandbox, 'gate-b');

  await operation.untilState('succeeded');
  expect(await operation.phases()).toEqual({ a: 'cancelled', b: 'done', c: 'done' });
  expect(resetsOf(sandbox, 'a', 'b', 'c')).toEqual([0, 1, 1]);
});

test('a paused operation that is terminated lets go of its queued machines, since nobody can resume it', async ({
  startScenario,
}) => {
  const { sandbox, slipway, temporal } = await startScenario({ machines: ['a', 'b'] });
  await barePod(sandbox, 'gate', { on: 'a', ...PROTECTED });
  const operation = await slipway.scaleDown(['a', 'b'], { maxParallel: 1 });
  await operation.untilReason('a', 'default/gate');
  await operation.pause();
  await operation.untilPhase('b', 'queued', 'paused');

  await temporal.workflow.getHandle(operationId(operation.id)).terminate();
  await deletePod(sandbox, 'gate');

  await until('both to end', async () => isDeepStrictEqual(await operation.phases(), { a: 'done', b: 'cancelled' }));
  expect([resetsOf(sandbox, 'a', 'b'), await marksOn(sandbox, 'b')]).toEqual([[1, 0], []]);
});

test('a budget holds across operations and counts a dead machine, whose removal it does not stop', async ({
  startScenario,
}) => {
  const scenario = await startScenario({ machines: zoned('a1', 'a2', 'b1', 'b2', 'd1'), bmcs: true, cluster: BY_ZONE });
  const { sandbox, slipway } = scenario;
  const [a1] = await Promise.all([gate(sandbox, 'a1'), kill(scenario, 'b2')]);
  const first = await slipway.reboot(['a1']);
  await a1.reached();

  const second = await slipway.scaleDown(['a2', 'b1', 'd1']);
  await second.untilPhase('d1', 'done');
  await second.untilPhase('a2', 'queued', `budgets[0] allows 1 unavailable in ${ZONE}=a, and these are: a1`);
  await second.untilPhase('b1', 'queued', `in ${ZONE}=b, and these are: b2`);
  await a1.open();
  await first.untilState('succeeded');
  await second.untilPhase('a2', 'done');
  await second.untilState('needs-attention');
  expect(touched(sandbox)).toEqual(['a1', 'a2', 'd1']);

  await (await slipway.scaleDown(['b2'], FORCE)).untilPhase('b2', 'force-removed');
  await second.untilState('succeeded');
});

test('past maxFailures nothing more starts until resume', async ({ startScenario }) => {
  const held = ['w1', 'w2'].map((name) => ({ name, annotations: { 'slipway/hold': 'firmware' } }));
  const { sandbox, slipway } = await startScenario({ machines: [...held, 'w3'] });
  const operation = await slipway.recycle(['w1', 'w2', 'w3'], { maxParallel: 1, maxFailures: 1 });
  const { reason } = await operation.untilState('paused');
  expect(reason).toContain('2 machines are parked (w1, w2), and maxFailures is 1');

  for (const name of ['w1', 'w2']) await slipway.cancelMachine(name);
  await operation.until('both to be let go of', ({ counts }) => counts.cancelled === 2);
  expect([operation.last.state, touched(sandbox)]).toEqual(['paused', []]);
  await operation.resume();
  await operation.untilState('succeeded');
  expect(touched(sandbox)).toEqual(['w3']);
});

test('when all machines fall silent together, no more are started and none is forced until resume', async ({
  startScenario,
}) => {
  const names = Array.from({ length: 20 }, (_, index) => `w${index + 10}`);
  const { sandbox, slipway } = await startScenario({ machines: names, bmcs: true });
  const gates = await Promise.all(names.slice(0, 5).map((name) => gate(sandbox, name)));
  const operation = await slipway.recycle(names, { ...FORCE, maxParallel: 5, maxFailures: '100%' });
  await Promise.all(gates.map(({ reached }) => reached()));
  const cut = (silent) => {
    for (const machine of sandbox.machines) {
      machine.faults.apiSilent = silent;
      machine.setKubeletDead(silent);
    }
  };

  cut(true);
  const spared = ({ reason }) => reason.includes('not force-removed automatically');
  await operation.until('the five to be spared', ({ machines }) => machines.filter(spared).length === 5);
  expect(await operation.untilState('paused')).toMatchObject({
    reason: expect.stringContaining('the network is suspect'),
    counts: { 'failed-hardware': 5, queued: 15 },
  });
  expect(touched(sandbox)).toEqual([]);

  cut(false);
  await Promise.all(gates.map(({ open }) => open()));
  await operation.until('the five to finish', ({ counts }) => counts.done === 5);
  expect([operation.last.state, touched(sandbox)]).toEqual(['paused', names.slice(0, 5)]);
  await operation.resume();
  await until('a sixth to be reset', () => touched(sandbox).length > 5);
});

test('a closed window keeps living machines uncordoned, and they start by themselves when it opens', async ({
  startScenario,
}) => {
  const always = { maxUnavailable: 0, schedule: '* * * * *', duration: '1h' };
  const scenario = await startScenario({
    machines: ['w1', 'dead', 'spare'],
    bmcs: true,
    cluster: { budgets: [always] },
  });
  const { sandbox, slipway, reconfigure } = scenario;
  await kill(scenario, 'dead');
  const operation = await slipway.scaleDown(['w1', 'dead'], FORCE);
  await operation.untilPhase('dead', 'force-removed');
  await operation.untilPhase('w1', 'queued', 'budgets[0] allows 0 unavailable until');
  expect([operation.last.state, await cordoned(sandbox)]).toEqual(['running', []]);

  const opens = Date.now() + 10_000;
  const began = Math.floor(Date.now() / 60_000) * 60_000;
  // Tokyo is nine hours ahead of UTC all year.
  const inTokyo = new Date(began + 9 * 3_600_000);
  const schedule = `${inTokyo.getUTCMinutes()} ${inTokyo.getUTCHours()} * * *`;
  const ending = { ...always, schedule, duration: `${opens - began}ms`, timeZone: 'Asia/Tokyo' };
  await reconfigure({ cluster: { budgets: [ending] } });
  await operation.untilState('succeeded');
  expect(sandbox.machine('w1').log[0].at).toBeGreaterThanOrEqual(opens);
});

test('the same Idempotency-Key gives the same operation, even when a repeated count could take more', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'b', 'c'] });
  const request = { kind: 'scale-down', count: 1 } as const;

  const [first, second] = await Promise.all([slipway.start(request, 'night'), slipway.start(request, 'night')]);
  expect(await first.outcome()).toBe('succeeded');
  const third = await slipway.start(request, 'night');

  expect([second.id, third.id]).toEqual([first.id, first.id]);
  expect(resetsOf(sandbox, 'a', 'b', 'c').sort()).toEqual([0, 0, 1]);
});

test('the rest wait for the canary, and for a person if it parks', async ({ startScenario }) => {
  const { sandbox, slipway } = await startScenario({
    machines: [{ name: 'a', ...HUNG }, 'b', 'c'],
  });

  const operation = await slipway.scaleDown(['a', 'b', 'c'], { canary: 1, timeouts: { reset: '2s' } });
  expect(await operation.outcome()).toBe('needs-attention');
  expect((await operation.machine('b')).reason).toContain('the canary must finish first: a');
  expect(resetsOf(sandbox, 'a', 'b', 'c')).toEqual([1, 0, 0]);

  sandbox.machine('a').recover();
  await operation.untilState('succeeded');
});

test('a slow machine holds only its own place in the window', async ({ startScenario }) => {
  const names = numbered(5);
  const { sandbox, slipway } = await startScenario({ machines: [{ name: 'w1', ...HUNG }, ...names.slice(1)] });
  const mostCordoned = watchCordons(sandbox);

  const operation = await slipway.reboot(names, { maxParallel: 2 });
  await operation.until('the other four to finish', ({ counts }) => counts.done === 4);
  expect((await operation.machine('w1')).phase).toBe('resetting');
  sandbox.machine('w1').recover();

  expect(await operation.outcome()).toBe('succeeded');
  expect(mostCordoned()).toBe(2);
  expect(sandbox.machines.map(actionsOf)).toEqual(names.map(() => ['reboot']));
  expect(await marked(sandbox)).toEqual([]);
});

test('two requests at once neither share a machine nor go below a targetSize', async ({ startScenario }) => {
  const { sandbox, slipway } = await startScenario({ machines: numbered(5) });
  const w1 = await gate(sandbox, 'w1');
  const twice = (request) =>
    Promise.all([1, 2].map(() => slipway.post('operations', { kind: 'scale-down', ...request })));

  const [first, second] = (await twice({ machines: ['w1'] })).sort((a, b) => a.status - b.status);
  expect([first.status, second.status, second.body.blockers.map(({ code }) => code)]).toEqual([202, 409, ['busy']]);
  const shrinking = await twice({ targetSize: 2 });
  expect(shrinking.map(({ body }) => body.size).sort()).toEqual([0, 2]);

  await w1.open();
  for (const { body } of [first, ...shrinking]) await (await slipway.operation(body.id)).untilState('succeeded');
  expect(touched(sandbox)).toHaveLength(3);
});

test('a worker starts admission again for queued machines whose operation was terminated with it', async ({
  startScenario,
}) => {
  const closed = { maxUnavailable: 0 };
  const { slipway, temporal, reconfigure } = await startScenario({ machines: ['a'], cluster: { budgets: [closed] } });
  const operation = await slipway.scaleDown(['a']);
  await operation.untilPhase('a', 'queued', 'allows 0');
  await until('its workflow', () =>
    slipway
      .workflowOf('a')
      .describe()
      .catch(() => false),
  );
  for (const id of [operationId(operation.id), admissionId(slipway.cluster)])
    await temporal.workflow.getHandle(id).terminate();
  await reconfigure({ cluster: {} });

  await until('it to be done', async () => {
    await new Inventory(temporal, 'fake').reviveAdmission(slipway.cluster);
    return (await slipway.machine('a')).phase === 'done';
  });
  expect((await slipway.machine('a')).state).toBe('released');
});

test('each machine of a larger operation gets one grant, with its start or after it', async ({ startScenario }) => {
  const names = ['a', 'b', 'c', 'd'];
  const { slipway, temporal } = await startScenario({ machines: names });

  expect(await (await slipway.scaleDown(names, { maxParallel: 2 })).outcome()).toBe('succeeded');

  const grantsTo = async (name) => {
    const { events } = await temporal.workflow.getHandle(machineId(slipway.cluster, name)).fetchHistory();
    const input = await decoded(temporal, events[0].workflowExecutionStartedEventAttributes.input);
    return [input.grant, ...events.map((event) => event.workflowExecutionSignaledEventAttributes)].filter(Boolean);
  };
  const grants = await Promise.all(names.map(grantsTo));
  expect(grants.map(({ length }) => length)).toEqual([1, 1, 1, 1]);
  expect(grants.slice(2).flat()).toMatchObject(Array(2).fill({ signalName: 'slipway.grant' }));
});

test('a plan that runs out of time says so, and starts nothing', async ({ startScenario }) => {
  const { sandbox, slipway, temporal, cluster } = await startScenario({ machines: ['a'] });
  const check = (_kind, _machines, { signal }) => once(signal, 'abort').then(() => signal.throwIfAborted());
  cluster.drivers.all[0].check = check;
  const request = { kind: 'scale-down', machines: ['a'] };

  const late = { id: 'late', fingerprint: '', request, notAfter: Date.now() + 3000 };
  expect(await askAdmission(temporal, 'fake', slipway.cluster, late)).toEqual({
    outcome: 'unavailable',
    detail: 'The request was not planned in time. Nothing was started.',
  });
  expect(await marked(sandbox)).toEqual([]);
});

test('a question about data that fails during the check is asked again, and one that was answered is not', async ({
  startScenario,
}) => {
  const { slipway, cluster } = await startScenario({ machines: ['a', 'b'] });
  const asked = [];
  Object.assign(cluster.drivers.all[0], {
    async check(_kind, machines, { whileThere }) {
      await Promise.all(machines.map(whileThere));
      return { blockers: [], warnings: [] };
    },
    async localData({ name }) {
      if (asked.push(name) === 1) throw new Outage('one of a crowd');
      return [`the disk of ${name}`];
    },
  });

  const { blockers } = await slipway.plan({ kind: 'scale-down', machines: ['a', 'b'] });
  expect([blockers, asked]).toMatchObject([[{ code: 'local-data', machines: ['a', 'b'] }], ['a', 'b', 'a']]);
});

test('a workflow that cannot answer a new admission is named to all who wait for it', async ({ startScenario }) => {
  const { sandbox, slipway, temporal, cluster } = await startScenario({ machines: ['a', 'b'] });
  const logged = [];
  cluster.log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
  const drain = await gate(sandbox, 'a');
  const operation = await slipway.scaleDown(['a', 'b'], { maxParallel: 1 });
  await drain.reached();
  const broken = await temporal.workflow.start('machine', {
    workflowId: machineId(slipway.cluster, 'broken'),
    taskQueue: 'fake',
    args: [{}],
    searchAttributes: { SlipwayCluster: [slipway.cluster], SlipwayOperation: ['lost'] },
  });
  await until('its listing', async () => (await temporal.workflow.count('SlipwayOperation = "lost"')).count > 0);

  await temporal.workflow.getHandle(admissionId(slipway.cluster)).terminate();
  await drain.open();

  const reason = async () => (await slipway.client.operation(operation.id)).reason ?? '';
  await until('the reason', async () => (await reason()).includes(`${broken.workflowId} does not answer`), 60_000);
  expect(touched(sandbox)).not.toContain('b');
  await expect(new Inventory(temporal, 'fake').isHeld(slipway.cluster, 'other')).rejects.toThrow('has yet to find out');

  const alarms = () => logged.filter(({ msg }) => msg === 'operation.stuck');
  await until('the alarm, which takes a minute', () => alarms().length > 0, 150_000);
  await operation.untilState('needs-attention');
  await broken.terminate();
  await operation.untilState('succeeded', 90_000);
  expect(alarms()).toMatchObject([{ operation: 'lost', reason: expect.stringContaining(broken.workflowId) }]);
}, 300_000);

test('an operation that needs attention goes on saying so when admission has news that changes nothing', async ({
  startScenario,
}) => {
  const { slipway, temporal } = await startScenario({ machines: ['a'], cluster: { budgets: [{ maxUnavailable: 0 }] } });
  const operation = await slipway.scaleDown(['a']);
  await operation.untilState('needs-attention');
  const admission = temporal.workflow.getHandle(admissionId(slipway.cluster));
  const seen = (await admission.fetchHistory()).events.length;

  await operation.resume();

  const since = await until('two rounds after the news', async () => {
    const events = (await admission.fetchHistory()).events.slice(seen);
    const news = events.findIndex((event) => event.workflowExecutionSignaledEventAttributes);
    return news >= 0 && events.slice(news).filter((event) => event.timerFiredEventAttributes).length > 1 && events;
  });
  expect(since.filter((event) => event.workflowPropertiesModifiedEventAttributes)).toEqual([]);
});
