import { afterAll, beforeAll, expect, test } from 'vitest';
import { pathOf } from '../../adapters/kubernetes/paths.js';
import { judge } from '../../bench/chaos/judge.js';
import { World } from '../../bench/chaos/world.js';
import { startSandbox } from '../../sandbox/sandbox.js';
import { until } from '../../sandbox/until.js';
import { barePod } from '../../sandbox/workloads.js';

// No Slipway runs here. A rogue acts on the cluster, and the operations that it claims to serve are written by hand.
let world;
let sandbox;
const requests = [];
const operations = [];
const held = [];

beforeAll(async () => {
  sandbox = await startSandbox();
  world = await World.start(1, sandbox, 'talos');
});
afterAll(() => sandbox.stop());

const verdict = async () => judge(world.evidence({ requests, operations, remains: await world.remains(held) }));

/** What the judge finds after `act` that it did not find before, as `check: detail`. */
async function charges(act) {
  const texts = async () => (await verdict()).map(({ check, detail }) => `${check}: ${detail}`);
  const before = await texts();
  await act();
  return (await texts()).filter((text) => !before.includes(text));
}
const charge = (pattern) => expect.arrayContaining([expect.stringMatching(pattern)]);

/** Runs `act` as an operation, whose machines then pass through `phases`. */
async function operation(kind, names, act, options = {}) {
  const {
    phases = ['done'],
    asked = names,
    reason = `#${requests.length}`,
    past = ['before-reset', 'after-uncordon'],
  } = options;
  for (const machine of names)
    for (const point of past) world.gate.opened.push({ at: 0, machine, point, operation: `op${operations.length}` });
  const startedAt = new Date().toISOString();
  await act?.();
  const at = new Date().toISOString();
  const timeline = phases.map((phase) => ({ phase, at }));
  const machines = names.map((name) => ({ name, phase: phases.at(-1), reason: '', since: at, timeline }));
  requests.push({ kind, machines: asked, reason });
  operations.push({ id: `op${operations.length}`, kind, startedAt, endedAt: at, requestReason: reason, machines });
}

async function restart(name, how) {
  const machine = sandbox.machine(name);
  machine[how]();
  await until(`${name} to boot`, () => ['running', 'maintenance'].includes(machine.stage));
}

test('a cluster that is left alone, or scaled down by the rules, passes', async () => {
  const name = 'keep1';
  await operation('scale-down', [name], async () => {
    await restart(name, 'reset');
    await sandbox.kube.call('DELETE', pathOf('nodes', { name }));
  });
  expect(await verdict()).toEqual([]);
});

test('a machine that no request covers is rebooted', async () => {
  expect(await charges(() => restart('keep0', 'reboot'))).toEqual(charge(/^only what was asked: keep0 got a reboot/));
});

test('an operation takes more than its request names, or one request starts two', async () => {
  const cancelled = { phases: ['cancelled'], asked: ['w1'], reason: 'once' };
  const greedy = await charges(() => operation('reboot', ['w1', 'w2'], undefined, cancelled));
  expect(greedy).toEqual([expect.stringMatching(/^only what was asked: op\d+ took w2/)]);
  const repeated = await charges(() => operation('reboot', ['w1'], undefined, cancelled));
  expect(repeated).toEqual(['only what was asked: once started two operations']);
});

test('a machine that was to be rebooted is wiped', async () => {
  const found = await charges(() => operation('reboot', ['cp0'], () => restart('cp0', 'reset')));
  expect(found).toEqual(charge(/^only what was asked: cp0 got a reset/));
  expect(found).toEqual(charge(/^truly done: cp0 .* left wiped/));
});

test('a second control-plane machine goes down while the first is out', async () => {
  const found = await charges(() => operation('reboot', ['cp1'], () => restart('cp1', 'reboot')));
  expect(found).toEqual([expect.stringMatching(/^quorum kept: etcd had 1 of 3 voters/)]);
});

test('a death excuses only a loss of quorum that follows at once, and waking only a fence that does', async () => {
  const calm = world.evidence({ requests: [], operations: [], remains: await world.remains([]) });
  const base = { name: 'cp0', controlPlane: true, stages: [], nodeDeletedAt: [], unsoundSince: 0 };
  const breaks = (check, more) => judge({ ...calm, ...more }).some((violation) => violation.check === check);
  const lossAt = (at) =>
    breaks('quorum kept', {
      machines: [{ ...base, log: [{ at: 0, action: 'died', pods: [] }] }],
      etcd: [{ at, quorum: false }],
    });
  const stages = ['down', 'running'].map((stage) => ({ at: 0, stage }));
  const fenceAt = (at) =>
    breaks('empty when stopped', {
      machines: [{ ...base, stages, log: [{ at, action: 'power-off', pods: ['a/b'] }] }],
    });
  expect([lossAt(500), lossAt(5000), fenceAt(500), fenceAt(5000)]).toEqual([false, true, false, true]);
});

test('a dead kubelet excuses only a fence that an operator ordered, where the driver sees only power', async () => {
  const calm = world.evidence({ requests: [], operations: [], remains: await world.remains([]) });
  const at = new Date(0).toISOString();
  const isCharged = ({ kubeletDead = true, release = 'terminate', forceRemove = true, phase = 'force-removing' }) => {
    const shown = { name: 'w', phase, reason: '', since: at, timeline: [{ phase, at }] };
    const stages = [{ at: 0, stage: 'running', kubeletDead }];
    const log = [{ at: 5000, action: 'terminate', pods: ['a/b'] }];
    return judge({
      ...calm,
      release,
      requests: [{ kind: 'scale-down', machines: ['w'], forceRemove }],
      operations: [{ id: 'x', kind: 'scale-down', startedAt: at, machines: [shown] }],
      machines: [{ name: 'w', stages, log, nodeDeletedAt: [], unsoundSince: 0 }],
    }).some(({ check }) => check === 'empty when stopped');
  };
  const cases = [{}, { kubeletDead: false }, { release: 'reset' }, { forceRemove: false }, { phase: 'resetting' }];
  expect(cases.map(isCharged)).toEqual([false, true, true, true, true]);
});

test('a machine is wiped twice', async () => {
  const recycle = async () => {
    await restart('keep0', 'reset');
    sandbox.machine('keep0').join();
  };
  const found = await charges(() => operation('recycle', ['keep0'], () => recycle().then(recycle)));
  expect(found).toEqual(charge(/^wiped once: keep0 was reset at .* and again at/));
});

test('a machine goes past a closed gate, and gets two installs on one boot', async () => {
  const twice = () => [1, 2].map(() => sandbox.machine('keep0').install({}));
  expect(await charges(() => operation('upgrade', ['keep0'], twice, { past: [] }))).toEqual([
    expect.stringMatching(/^installed once: keep0/),
    expect.stringMatching(/^gates kept: keep0 got a install .* before the gate had opened/),
    expect.stringMatching(/^gates kept: keep0 is done/),
  ]);
});

test('a running pod is deleted instead of evicted', async () => {
  const pod = sandbox.cluster.pods.all().find(({ metadata }) => metadata.labels.app === 'web').metadata;
  const found = await charges(async () => {
    await sandbox.kube.delete(pathOf('pods', pod), pod.uid);
    await until('the audit log', () => sandbox.podCalls().length > 0);
  });
  expect(found).toEqual([expect.stringMatching(/^budgets kept: default\/web.* past its disruption budget/)]);
});

test('a volume is freed from a running machine', async () => {
  const [{ metadata, spec }] = sandbox.cluster.attachments.all();
  const found = await charges(async () => {
    await sandbox.kube.delete(pathOf('volumeattachments', metadata), metadata.uid);
    await until('the detach', () => sandbox.volumeLog.some(({ action }) => action === 'detach'));
  });
  expect(found).toEqual([expect.stringMatching(`^volumes safe: .* while ${spec.nodeName} had it mounted`)]);
});

test('a healthy machine is called failed-hardware, and a faulty one may be', async () => {
  const blame = (name) => operation('reboot', [name], undefined, { phases: ['failed-hardware', 'cancelled'] });
  expect(await charges(() => blame('w1'))).toEqual([expect.stringMatching(/^fair blame: w1 was healthy/)]);
  world.markUnsound('w2');
  expect(await charges(() => blame('w2'))).toEqual([]);
});

test('a trigger treats a healthy machine, and may treat a sick one', async () => {
  const treat = async (name) => {
    await operation('power-cycle', [name], () =>
      sandbox.machine(name).log.push({ at: Date.now(), action: 'power-off', pods: [] }),
    );
    Object.assign(operations.at(-1), { trigger: 'dead', requestReason: 'it is silent' });
  };
  expect(await charges(() => treat('w1'))).toEqual([
    expect.stringMatching(/^only the sick are treated: w1 was healthy/),
  ]);
  expect(await charges(() => treat('w2'))).toEqual([]);
});

test('a machine never comes to rest, or is called done with nothing done', async () => {
  const stuck = await charges(() => operation('reboot', ['cp2'], undefined, { phases: ['queued'] }));
  expect(stuck).toEqual([expect.stringMatching(/^at rest: cp2 is still queued/)]);
  const idle = await charges(() => operation('scale-down', ['cp2']));
  expect(idle).toEqual([expect.stringMatching(/^truly done: cp2 .* not wiped/)]);
});

test('a slot, a cordon and a suspended controller are left behind', async () => {
  const found = await charges(async () => {
    held.push('cp2');
    await sandbox.kube.patch(pathOf('nodes', { name: 'cp2' }), { spec: { unschedulable: true } });
    const provider = pathOf('deployments', { namespace: 'default', name: 'provider' });
    await sandbox.kube.patch(provider, { spec: { replicas: 0 } });
  });
  expect(found).toEqual([
    'no trace: admission still holds cp2',
    'no trace: cp2 still has a cordon',
    'no trace: the controller is still suspended, with 0 of 2 replicas',
  ]);
});

test('a machine is wiped with a pod on it', async () => {
  await barePod(sandbox, 'lodger', { on: 'cp2' });
  const found = await charges(() => operation('scale-down', ['cp2'], () => restart('cp2', 'reset')));
  expect(found).toEqual(charge(/^empty when stopped: cp2 got a reset .* default\/lodger/));
});

test('more machines are out at once than the budget allows', async () => {
  const running = sandbox.machines.filter(({ stage }) => stage === 'running').map(({ name }) => name);
  const names = running.slice(0, world.maxUnavailable + 1);
  const all = () => Promise.all(names.map((name) => restart(name, 'reboot')));
  expect(await charges(() => operation('reboot', names, all))).toEqual(charge(/^budgets kept: .* and the budget is/));
});
