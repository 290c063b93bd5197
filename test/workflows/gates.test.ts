import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { until } from '../../sandbox/until.js';
import { barePod } from '../../sandbox/workloads.js';
import { test } from '../support/fakes/scenario.js';
import { actionsOf, notesOf } from '../support/lifecycle.js';
import { annotate, cordoned, evictions, touched } from '../support/stage.js';

/** A gate that asks `isOpen`, with the scenario's settings for it. */
function scripted(settings, isOpen) {
  const asked = [];
  const ask = async (question) => {
    asked.push(`${question.machine.name} ${question.at}`);
    return (await isOpen(question)) ? { open: true } : { open: false, says: 'it is not yet time' };
  };
  const gates = [{ name: 'own', webhook: { url: 'http://127.0.0.1:1', secretFile: 'unread' }, ...settings }];
  return { asked, setup: { gates, sorts: { own: { ask } } } };
}
const approval = (name, at = 'before-reset') => ({ name, at: [at], approval: {} });

test('each point holds the machine where it says', async ({ startScenario }) => {
  const at = ['before-drain', 'before-reset', 'before-uncordon', 'after-uncordon'];
  const open = new Set();
  const { setup } = scripted({ at }, ({ at }) => open.has(at));
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], ...setup });
  const operation = await slipway.reboot(['w1']);
  const seen = [];
  for (const point of at) {
    const { gate } = await operation.untilPhase('w1', 'gated', `The gate own (${point}) is closed: it is not yet time`);
    seen.push([gate.name, (await cordoned(sandbox)).length, sandbox.machine('w1').count('reboot')]);
    open.add(point);
  }
  await operation.untilState('succeeded');
  expect(seen).toEqual([
    ['own', 0, 0],
    ['own', 1, 0],
    ['own', 1, 1],
    ['own', 0, 1],
  ]);
  expect((await operation.machine('w1')).gate).toBeUndefined();
});

test('a gate that closes during the drain is not passed on its earlier answer', async ({ startScenario }) => {
  const { setup } = scripted({ at: ['before-drain', 'before-reset'] }, ({ node }) => !node.spec.unschedulable);
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], ...setup });
  const operation = await slipway.recycle(['w1']);
  await operation.untilPhase('w1', 'gated', 'before-reset');
  await operation.cancel();
  await operation.untilState('cancelled');
  expect([touched(sandbox), await cordoned(sandbox)]).toEqual([[], []]);
});

test('`for` starts again each time that the gate closes', async ({ startScenario }) => {
  let [answers, closedAt] = [0, 0];
  const { setup } = scripted({ at: ['before-reset'], for: '4s' }, ({ operation }) => {
    if (operation.id === 'plan' || ++answers !== 2) return true;
    closedAt = Date.now();
    return false;
  });
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], ...setup });
  await (await slipway.reboot(['w1'])).untilState('succeeded');
  expect(closedAt).toBeGreaterThan(0);
  expect(sandbox.machine('w1').log[0].at - closedAt).toBeGreaterThanOrEqual(4000);
});

test('a gate that throws is closed, and only a named skip gets past it', async ({ startScenario }) => {
  const { setup } = scripted({ at: ['before-drain'], timeout: '1s' }, () => Promise.reject(new TypeError('a bug')));
  const { sandbox, slipway } = await startScenario({ machines: ['w1', 'w2'], ...setup });
  const operation = await slipway.reboot(['w1']);
  await operation.untilPhase('w1', 'blocked', /Timed out \(1s\).*a bug/);
  expect([touched(sandbox), await cordoned(sandbox)]).toEqual([[], []]);
  await slipway.retry('w1', { policy: { skipGates: ['own'] } });
  await operation.untilState('succeeded');
  expect(notesOf(await operation.machine('w1'))).toMatch(/Gates skipped by .*: own/);

  await expect(slipway.reboot(['w2'], { skipGates: ['onw'] })).rejects.toThrow('no gate onw. It has: own');
  expect(notesOf(await (await slipway.reboot(['w2'], { skipGates: ['own'] })).untilState('succeeded'))).toContain(
    'own',
  );
});

test('the plan lists the gates of each machine, by its kind and its labels, and those that are closed', async ({
  startScenario,
}) => {
  const { setup, asked } = scripted({ at: ['after-uncordon', 'before-drain'], selector: 'role=storage' }, () => false);
  const gates = [...setup.gates, { ...approval('change'), kinds: ['scale-down'] }];
  const machines = ['w1', { name: 'osd', labels: { role: 'storage' } }];
  const { slipway } = await startScenario({ machines, ...setup, gates });
  const plan = await slipway.plan({ kind: 'reboot', machines: ['w1', 'osd'] });
  expect(plan.machines.map(({ gates }) => gates)).toEqual([
    undefined,
    [{ name: 'own', at: ['before-drain', 'after-uncordon'] }],
  ]);
  expect(plan).toMatchObject({ blockers: [], warnings: [{ code: 'gate-closed', machines: ['osd'] }] });
  expect((await slipway.plan({ kind: 'scale-down', machines: ['osd'] })).machines[0].gates).toEqual([
    { name: 'own', at: ['before-drain'] },
    { name: 'change', at: ['before-reset'] },
  ]);
  await (await slipway.reboot(['w1'])).untilState('succeeded');
  expect(asked.filter((question) => question.startsWith('w1'))).toEqual([]);
});

test('an approval is for one machine, or for all of one operation, and never for the next', async ({
  startScenario,
}) => {
  const { sandbox, slipway } = await startScenario({ machines: ['w1', 'w2', 'w3'], gates: [approval('change')] });
  const operation = await slipway.reboot(['w1', 'w2', 'w3'], { maxParallel: 2 });
  for (const name of ['w1', 'w2']) await operation.untilPhase(name, 'gated', `slipway approve ${name} --gate change`);
  await slipway.workflowOf('w1').signal('approve');
  await operation.untilPhase('w3', 'gated');
  expect(touched(sandbox)).toEqual(['w1']);
  await slipway.client.signal(operation.id, 'approve', { reason: 'CHG-7' });
  expect(notesOf(await operation.untilState('succeeded'))).toMatch(/Approved by .*CHG-7/);
  const [entry] = (await slipway.client.history(slipway.cluster, 'w3')).entries;
  expect(entry.approvals).toEqual([expect.stringMatching(/Approved by .*CHG-7/)]);

  await (await slipway.reboot(['w1'])).untilPhase('w1', 'gated');
  expect(actionsOf(sandbox.machine('w1'))).toEqual(['reboot']);
});

test('with two approval gates, a word that names neither opens neither', async ({ startScenario }) => {
  const gates = [approval('dba', 'before-drain'), approval('change')];
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], gates });
  const operation = await slipway.recycle(['w1']);
  await operation.untilPhase('w1', 'gated', 'dba');
  for (const body of [{}, { gate: 'other' }])
    expect(await slipway.post('machines/w1/approve', body)).toMatchObject({ status: 409 });
  await slipway.workflowOf('w1').signal('approve');
  await until('its note', async () => notesOf(await operation.machine('w1')).includes('Approved'));
  await sleep(500);
  expect(await cordoned(sandbox)).toEqual([]);
  expect(await slipway.post('machines/w1/approve', { gate: 'dba' })).toMatchObject({ status: 202 });
  await operation.untilPhase('w1', 'gated', 'change');
  expect(touched(sandbox)).toEqual([]);
});

test('a pause holds for a machine that has waited long before its drain', async ({ startScenario }) => {
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], gates: [approval('change', 'before-drain')] });
  const operation = await slipway.reboot(['w1']);
  await operation.untilPhase('w1', 'gated');
  await operation.pause();
  await sleep(30_000);
  await slipway.post('machines/w1/approve');
  await operation.untilPhase('w1', 'queued', 'paused');
  expect(await cordoned(sandbox)).toEqual([]);
  await operation.resume();
  await operation.untilState('succeeded');
});

test('a drain that was blocked meets the gate again before it goes on', async ({ startScenario }) => {
  let isOpen = true;
  const { setup } = scripted({ at: ['before-drain'] }, () => isOpen);
  const { sandbox, slipway } = await startScenario({ machines: ['w1', 'w2'], ...setup });
  const kept = { 'karpenter.sh/do-not-disrupt': 'true' };
  await barePod(sandbox, 'kept', { on: 'w1', annotations: kept });
  const operation = await slipway.reboot(['w1'], { timeouts: { drain: '2s' } });
  await operation.untilPhase('w1', 'blocked', 'protected');
  isOpen = false;
  await annotate(sandbox, 'pods', { namespace: 'default', name: 'kept' }, { 'karpenter.sh/do-not-disrupt': null });
  await operation.untilPhase('w1', 'gated', 'before-drain');
  expect(evictions(sandbox)).toEqual([]);
});

test.for([
  ['before-uncordon', 'stays cordoned', ['w1']],
  ['after-uncordon', 'Its reboot was already carried out', []],
])('a machine that is declined %s says how it is left', async ([at, reason, closed], { startScenario }) => {
  const { sandbox, slipway } = await startScenario({ machines: ['w1'], gates: [approval('sign-off', at)] });
  const operation = await slipway.reboot(['w1']);
  await operation.untilPhase('w1', 'gated');
  await slipway.cancelMachine('w1');
  await operation.untilPhase('w1', 'cancelled', reason);
  expect(await cordoned(sandbox)).toEqual(closed);
});
