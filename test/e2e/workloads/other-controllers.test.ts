import { expect, test } from 'vitest';
import { ignoring } from '../../../adapters/kubernetes/client.js';
import { pathOf } from '../../../adapters/kubernetes/paths.js';
import { podTemplate } from '../../../sandbox/pod-template.js';
import { until } from '../../../sandbox/until.js';
import { deployment, disruptionBudget, statefulSet } from '../../../sandbox/workloads.js';
import { notesOf } from '../../support/lifecycle.js';
import { resetsOf } from '../../support/looks.js';
import { useScenarios } from '../../support/scenario.js';
import { annotate, evictions, gate, touched } from '../../support/stage.js';

const startScenario = useScenarios();

const HOME = { namespace: 'default' };
const isReady = (pod) => Boolean(pod?.status?.containerStatuses?.[0].ready) && !pod.metadata.deletionTimestamp;

function whenever(sandbox, mirror, act) {
  mirror.on('change', act);
  sandbox.closers.push(async () => void mirror.off('change', act));
}

/** An operator that makes each of its pods again as soon as it is gone. `homes` gives the machine of each. */
async function operate(sandbox, app, homes, options = {}) {
  const { metadata: owner } = await sandbox.kube.create(pathOf('configmaps', HOME), {
    metadata: { generateName: `${app}-` },
  });
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: owner.name, uid: owner.uid, controller: true }];
  const make = (at) => {
    const { metadata, spec } = podTemplate(app, options);
    const pod = {
      metadata: { ...metadata, name: `${app}-${at}`, ownerReferences },
      spec: { ...spec, nodeName: homes[at] },
    };
    return sandbox.kube.create(pathOf('pods', HOME), pod).catch(ignoring(409));
  };
  whenever(sandbox, sandbox.cluster.pods, (now, before) => {
    if (!now && before.metadata.labels.app === app) make(Number(before.metadata.name.split('-').at(-1)));
  });
  await Promise.all(homes.map((_, at) => make(at)));
  await until(`${app} to be Ready`, () =>
    homes.every((_, at) => isReady(sandbox.cluster.pods.get(`default/${app}-${at}`))),
  );
}

test('a pod that its operator makes again on the same Node goes down with its machine, and its data is still guarded', async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'healthy', 'spare'] });
  await operate(sandbox, 'store', ['a'], { hostPaths: ['/data'] });

  const operation = await slipway.reboot(['a', 'healthy'], { maxParallel: 2 });

  expect(await operation.outcome()).toBe('succeeded');
  expect(notesOf(await operation.machine('a'))).toContain('default/store-0 is made again on it after each eviction');
  expect(evictions(sandbox, 'default/store-0').length).toBeLessThanOrEqual(2);
  expect((await slipway.plan({ kind: 'recycle', machines: ['a'] })).blockers).toMatchObject([{ code: 'local-data' }]);
});

test('a pod that a scheduler keeps binding to the cordoned Node is evicted each time, and never goes down with it', async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'spare'] });
  await deployment(sandbox, 'web', { on: ['a'], spec: { nodeSelector: { 'kubernetes.io/hostname': 'a' } } });
  // As one does that has lost its watch, and so has not seen the cordon.
  let mistakes = 3;
  whenever(sandbox, sandbox.cluster.pods, (now, before) => {
    if (!now || before || mistakes-- <= 0) return;
    const binding = { metadata: { name: now.metadata.name }, target: { kind: 'Node', name: 'a' } };
    sandbox.kube.create(`${pathOf('pods', now.metadata)}/binding`, binding);
  });

  await (await slipway.reboot(['a'])).untilState('succeeded');

  expect(evictions(sandbox)).toHaveLength(4);
  expect(sandbox.machine('a').log).toMatchObject([{ action: 'reboot', pods: [] }]);
});

test('a budget over pods that stay holds, although no eviction takes them down', async () => {
  const names = ['a', 'b', 'c'];
  const { sandbox, slipway } = await startScenario({
    machines: [...names.map((name) => ({ name, bootMs: 2000 })), 'spare'],
  });
  await operate(sandbox, 'store', names);
  await disruptionBudget(sandbox, 'store', { minAvailable: 2 });

  await (await slipway.reboot(names, { maxParallel: 3 })).untilState('succeeded');

  const boots = names.map((name) => sandbox.machine(name).log[0].at).sort();
  for (const [at, time] of boots.slice(1).entries()) expect(time - boots[at]).toBeGreaterThanOrEqual(2000);
});

test('a budget that takes a new pod for the evicted one of its name is waited out, and no pod is deleted past it', async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'b', 'spare'] });
  await statefulSet(sandbox, 'db', { on: ['a', 'b'] });
  await disruptionBudget(sandbox, 'db', { minAvailable: 1 });
  const budget = pathOf('poddisruptionbudgets', { ...HOME, name: 'db' });
  const disruptedPods = { 'db-1': sandbox.cluster.pods.get('default/db-1').metadata.creationTimestamp };
  await sandbox.kube.patch(`${budget}/status`, { status: { disruptedPods } });
  await until('the budget to shut', async () => (await sandbox.kube.get(budget)).status.disruptionsAllowed === 0);

  const operation = await slipway.scaleDown(['a'], { timeouts: { drain: '1s' }, onDrainTimeout: 'delete' });

  await operation.untilPhase('a', 'draining', 'which takes default/db-1 for the evicted pod of that name until');
  await until('the drain timeout to pass', () => sandbox.podCalls().length > 3);
  expect((await operation.machine('a')).timeline.map(({ phase }) => phase)).not.toContain('blocked');
  expect(evictions(sandbox)).toEqual([]);
  // As the controller does, in one write.
  await sandbox.kube.patch(`${budget}/status`, {
    status: { disruptedPods: null, currentHealthy: 2, disruptionsAllowed: 1 },
  });
  await operation.untilState('succeeded');
});

test("a machine is not wiped before an operator's pod is Ready elsewhere", async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'spare'] });
  const [homes, options] = [['a'], {}];
  await operate(sandbox, 'db', homes, options);
  homes[0] = 'spare';
  options.behaviour = 'unready';

  const operation = await slipway.scaleDown(['a']);

  await operation.untilPhase('a', 'rescheduling', 'Not Ready yet: default/db-0');
  expect(touched(sandbox)).toEqual([]);
  await annotate(sandbox, 'pods', { ...HOME, name: 'db-0' }, { 'sandbox.slipway/behaviour': null });
  await operation.untilState('succeeded');
});

const KEEPERS = {
  hold: {
    setting: { machines: [{ name: 'a', annotations: { 'slipway/hold': 'not yet' } }, 'spare'] },
    lift: ({ sandbox }) => annotate(sandbox, 'nodes', { name: 'a' }, { 'slipway/hold': null }),
  },
  gate: {
    setting: {
      machines: ['a', 'spare'],
      cluster: { gates: [{ name: 'change', at: ['before-reset'], timeout: '1s', approval: {} }] },
    },
    lift: ({ slipway }) => slipway.post('machines/a/approve', {}),
  },
};

test.each(Object.keys(KEEPERS))('a %s keeps a machine parked while its replacement is unready', async (keeper) => {
  const { sandbox, slipway } = await startScenario(KEEPERS[keeper].setting);
  await deployment(sandbox, 'web', { on: ['a'] });
  const operation = await slipway.scaleDown(['a']);
  await operation.untilPhase('a', 'blocked');
  const [{ metadata }] = sandbox.cluster.pods.by('node', 'spare');

  await annotate(sandbox, 'pods', metadata, { 'sandbox.slipway/behaviour': 'unready' });
  const checks = async () =>
    (await slipway.workflowOf('a').fetchHistory()).events.filter((event) => event.timerFiredEventAttributes).length;
  const before = await checks();
  await until('two more checks', async () => (await checks()) > before + 1);
  const phases = (await operation.machine('a')).timeline.map(({ phase }) => phase);
  expect(phases.slice(phases.indexOf('blocked'))).toEqual(['blocked']);

  await KEEPERS[keeper].lift({ sandbox, slipway });
  await operation.untilPhase('a', 'rescheduling');
  expect(touched(sandbox)).toEqual([]);
  await annotate(sandbox, 'pods', metadata, { 'sandbox.slipway/behaviour': null });
  await operation.untilState('succeeded');
});

async function job(sandbox, name, on, backoffLimit) {
  const { metadata, spec } = podTemplate(name, {
    spec: { restartPolicy: 'Never', nodeSelector: { 'kubernetes.io/hostname': on } },
  });
  await sandbox.kube.create(pathOf('jobs', HOME), {
    metadata: { name },
    spec: { backoffLimit, template: { metadata, spec } },
  });
  return until(`${name} to run`, () => sandbox.cluster.pods.by('node', on).find(isReady));
}

test('a Job with no retry left makes its machine the last choice, and gets until the drain timeout to finish', async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'b', 'late'] });
  const [finishing, overrunning] = await Promise.all([
    job(sandbox, 'finishing', 'a', 0),
    job(sandbox, 'overrunning', 'late', 0),
    deployment(sandbox, 'web', { on: ['b', 'b'] }),
  ]);
  expect((await slipway.plan({ kind: 'scale-down', count: 1 })).machines).toMatchObject([{ name: 'b' }]);

  const patient = await slipway.scaleDown(['a'], { onNoRoom: 'proceed' });
  const hasty = await slipway.scaleDown(['late'], { onNoRoom: 'proceed', timeouts: { drain: '3s' } });
  expect(patient.last.warnings).toContainEqual(expect.objectContaining({ code: 'job-will-fail', machines: ['a'] }));
  await patient.untilReason('a', `default/${finishing.metadata.name} to finish`);
  await hasty.untilState('succeeded');
  await annotate(sandbox, 'pods', finishing.metadata, { 'sandbox.slipway/behaviour': 'succeed' });
  await patient.untilState('succeeded');

  expect(evictions(sandbox)).toMatchObject([{ pod: `default/${overrunning.metadata.name}` }]);
  expect(evictions(sandbox)[0].at).toBeGreaterThanOrEqual(Date.parse(hasty.last.startedAt) + 3000);
});

test('a controller that lifts the cordon is named after a few rounds, however it writes', async () => {
  const ways = {
    applies: (name) => ({ apiVersion: 'v1', kind: 'Node', metadata: { name }, spec: { unschedulable: false } }),
    annotates: () => ({
      metadata: { annotations: { 'example.com/reopened': `${Math.random()}` } },
      spec: { unschedulable: null },
    }),
    removes: () => ({ spec: { unschedulable: null } }),
  };
  const { sandbox, slipway } = await startScenario({ machines: [...Object.keys(ways), 'healthy'] });
  await Promise.all(Object.keys(ways).map((name) => gate(sandbox, name)));
  const cordons = { applies: 0, annotates: 0, removes: 0 };
  whenever(sandbox, sandbox.cluster.nodes, (node, before) => {
    const name = node?.metadata.name;
    if (!ways[name] || !node.spec.unschedulable || before?.spec.unschedulable) return;
    cordons[name] += 1;
    const applying = name === 'applies' && {
      contentType: 'application/apply-patch+yaml',
      query: { fieldManager: 'opener', force: true },
    };
    sandbox.kube.patch(pathOf('nodes', { name }), ways[name](name), applying || { query: { fieldManager: 'opener' } });
  });

  const operation = await slipway.scaleDown([...Object.keys(ways), 'healthy']);

  await operation.untilPhase('applies', 'blocked', 'the field manager opener uncordons it');
  await operation.untilPhase('annotates', 'blocked', /uncordons it.*written to it since are .*opener/);
  await operation.untilPhase('removes', 'blocked', 'something uncordons it');
  await operation.untilPhase('healthy', 'done');
  expect(Math.max(...Object.values(cordons))).toBeLessThanOrEqual(5);
  expect(touched(sandbox)).toEqual(['healthy']);
});

test('a load balancer that enters through every Node gets 30 s beside the drain, unless loadBalancerDelay says otherwise', async () => {
  const { sandbox, slipway } = await startScenario({ machines: ['a', 'control', 'told', 'spare'] });
  const expose = async (name, externalTrafficPolicy, ingress) => {
    const spec = { type: 'LoadBalancer', externalTrafficPolicy, ports: [{ port: 80 }] };
    await sandbox.kube.create(pathOf('services', HOME), { metadata: { name }, spec });
    await sandbox.kube.patch(`${pathOf('services', { ...HOME, name })}/status`, {
      status: { loadBalancer: { ingress } },
    });
    sandbox.closers.push(() => sandbox.kube.call('DELETE', pathOf('services', { ...HOME, name })));
  };
  const address = [{ ip: '192.0.2.7' }];
  await Promise.all([
    expose('local', 'Local', address),
    expose('pending', 'Cluster', []),
    deployment(sandbox, 'web', { on: ['a'] }),
  ]);
  const unhurried = await slipway.scaleDown(['control']);
  await unhurried.until('it to end with no such wait', ({ state, machines }) => {
    expect(machines[0].reason).not.toContain('load balancers');
    return state === 'succeeded';
  });

  await expose('front', 'Cluster', address);
  const operation = await slipway.scaleDown(['a']);
  await operation.untilReason('a', 'the load balancers of default/front');
  const { drainedAt } = JSON.parse(sandbox.cluster.nodes.get('a').metadata.annotations['slipway/marks']);
  expect(evictions(sandbox)).toHaveLength(1);
  await (await slipway.scaleDown(['told'], { loadBalancerDelay: '0s' })).untilState('succeeded');
  expect(resetsOf(sandbox, 'told', 'a')).toEqual([1, 0]);

  await operation.untilState('succeeded');
  expect(sandbox.machine('a').log[0].at).toBeGreaterThanOrEqual(drainedAt + 30_000);
});
