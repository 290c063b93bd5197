import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { pathOf } from '../../../adapters/kubernetes/paths.js';
import { clientFor } from '../../../sandbox/credentials.js';
import { apiProxy, evictionWebhook } from '../../../sandbox/interference.js';
import { readyOf } from '../../../sandbox/kubelet/cluster.js';
import { startSandbox } from '../../../sandbox/sandbox.js';
import { createNamespace } from '../../../sandbox/staging.js';
import { until } from '../../../sandbox/until.js';
import { setVolumeDelays } from '../../../sandbox/volumes.js';
import {
  barePod,
  daemonSet,
  deployment,
  disruptionBudget,
  mirrorPod,
  statefulSet,
} from '../../../sandbox/workloads.js';

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ deathNoticedMs: 1000 });
});
afterEach(() => sandbox.clear());
afterAll(() => sandbox?.stop());

const node = (name) => sandbox.cluster.nodes.get(name);
const cordon = (name) => sandbox.kube.patch(pathOf('nodes', { name }), { spec: { unschedulable: true } });
const podPath = (name) => pathOf('pods', { namespace: 'default', name });
const evict = (name, kube = sandbox.kube) =>
  kube.create(`${podPath(name)}/eviction`, { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });
const machinesOf = (workload) => workload.pods().map((pod) => pod.spec.nodeName);
const volumeStory = () => sandbox.volumeLog.map(({ action, machine, mounted }) => [action, machine, mounted]);

test('pods start where they are told, take their time to stop, and move within their budget', async () => {
  await sandbox.addMachines(['a', 'b']);
  const web = await deployment(sandbox, 'web', { on: ['a', 'a'], stopMs: 300, graceSeconds: 120 });
  await disruptionBudget(sandbox, 'web', { minAvailable: 1 });
  expect(machinesOf(web)).toEqual(['a', 'a']);

  await cordon('a');
  await evict('web-first-0');
  await until('a pod on b', () => machinesOf(web).includes('b') && sandbox.machine('a').runningPods().length === 1);

  const [, stopping, stop] = sandbox.podLog.filter(({ pod }) => pod === 'default/web-first-0');
  expect(stopping).toMatchObject({ action: 'stopping', graceSeconds: 120 });
  expect(stop.at - stopping.at).toBeGreaterThanOrEqual(300);
  expect(sandbox.podLog.filter(({ action }) => action === 'start')).toHaveLength(3);
  expect(sandbox.podCalls()).toMatchObject([{ verb: 'evict', pod: 'default/web-first-0', code: 201 }]);
});

test('an evicted pod keeps its name until a lagging disruption controller has seen it go', async () => {
  await sandbox.addMachines(['a', 'b']);
  await statefulSet(sandbox, 'db', { on: ['a', 'b'] });
  await disruptionBudget(sandbox, 'db', { minAvailable: 1 });
  const { uid } = sandbox.cluster.pods.get('default/db-0').metadata;

  await sandbox.controlPlane.withoutControllers(async () => {
    await evict('db-0');
    await until('it to stop', () => sandbox.podLog.some((entry) => entry.uid === uid && entry.action === 'stop'));
    await sleep(300);
    expect((await sandbox.kube.get(podPath('db-0'))).metadata.uid).toBe(uid);
  });

  const budget = pathOf('poddisruptionbudgets', { namespace: 'default', name: 'db' });
  await until('its successor to be counted', async () => (await sandbox.kube.get(budget)).status.disruptionsAllowed);
});

test('every kind of pod can be staged, and only running workloads count against a machine', async () => {
  await sandbox.addMachines(['a', { name: 'cp', controlPlane: true }]);
  const behaviours = ['succeed', 'fail', 'crash-loop', 'unready', 'image-pull-error'];
  const [agent] = await Promise.all([
    daemonSet(sandbox, 'agent', { namespace: 'system' }),
    mirrorPod(sandbox, 'static', { on: 'a' }),
    statefulSet(sandbox, 'local', { on: ['a'], volume: 'local' }),
    ...behaviours.map((behaviour) => barePod(sandbox, behaviour, { on: 'a', behaviour })),
  ]);
  expect(machinesOf(agent)).toEqual(['a']);
  expect(sandbox.machine('a').runningPods().sort()).toEqual([
    'default/crash-loop',
    'default/local-0',
    'default/unready',
  ]);
});

test('a volume follows its pod, but not before it has been unmounted and detached', async () => {
  await sandbox.addMachines(['a', 'b']);
  const db = await statefulSet(sandbox, 'db', { on: ['a'], volume: { unmountMs: 200, detachMs: Infinity } });
  await cordon('a');
  await evict('db-0');
  await until('the detach to be asked for', () => sandbox.cluster.attachments.all()[0]?.metadata.deletionTimestamp);
  expect(sandbox.machine('b').runningPods()).toEqual([]);

  await setVolumeDelays(sandbox, db.volumes[0], { detachMs: 0 });
  await until('db-0 on b', () => sandbox.machine('b').runningPods().length);
  expect(volumeStory()).toEqual([
    ['attach', 'a', false],
    ['detach', 'a', false],
    ['attach', 'b', false],
  ]);
});

test('forcing a machine whose kubelet alone is dead shows up as a volume pulled from a running pod', async () => {
  const [a] = await sandbox.addMachines(['a', 'b']);
  await statefulSet(sandbox, 'db', { on: ['a'], volume: 'csi' });
  a.setKubeletDead(true);
  await until('a to be unreachable', () => node('a').spec.taints?.length === 2);
  const { spec } = await sandbox.kube.get(pathOf('leases', { namespace: 'kube-node-lease', name: 'a' }));
  expect(Date.parse(spec.renewTime) + spec.leaseDurationSeconds * 1000).toBeLessThan(Date.now());

  const taints = [...node('a').spec.taints, { key: 'node.kubernetes.io/out-of-service', effect: 'NoExecute' }];
  await sandbox.kube.patch(pathOf('nodes', { name: 'a' }), { spec: { taints } });
  await sandbox.kube.call('DELETE', podPath('db-0'), { body: { gracePeriodSeconds: 0 } });
  await until('db-0 on b', () => sandbox.machine('b').runningPods().length);
  expect(a.runningPods()).toEqual(['default/db-0']);
  expect(volumeStory()).toContainEqual(['detach', 'a', true]);
});

test('a kubelet registers only as it starts: it keeps its Node over a reboot, and a replacement gets a new one', async () => {
  const [a, b] = await sandbox.addMachines(['a', 'b']);
  const { uid } = node('a').metadata;
  await barePod(sandbox, 'job', { on: 'a' });
  await sandbox.kube.call('DELETE', pathOf('nodes', { name: 'b' }));
  const firstBoot = a.bootId;
  a.reboot();
  await until('a new boot', () => node('a').status.nodeInfo.bootID !== firstBoot && a.runningPods().length);
  expect(node('a').metadata.uid).toBe(uid);
  expect(sandbox.podLog.map(({ action }) => action)).toEqual(['start', 'killed', 'start']);
  expect(node('b')).toBeUndefined();
  b.reboot();
  await until('b to be back', () => node('b'));

  const newcomer = await sandbox.replaceMachine('a');
  expect(newcomer.address).toBe(a.address);
  expect(node('a').metadata.uid).not.toBe(uid);
  expect(node('a').status.nodeInfo.systemUUID).not.toBe(a.uuid);
});

test('a webhook and a proxy can refuse evictions, and the proxy can lose a reply', async () => {
  await sandbox.addMachines(['a']);
  await barePod(sandbox, 'job', { on: 'a' });
  const webhook = await evictionWebhook(sandbox, () => 'not during the backup', { only: ['job'] });
  await expect(evict('job')).rejects.toThrow('not during the backup');
  await webhook.goDown();
  await expect(evict('job')).rejects.toThrow('failed calling webhook');
  await webhook.remove();

  const proxy = await apiProxy(sandbox, () => ({ status: 429, headers: { 'retry-after': '2' } }));
  const kube = clientFor(proxy.kubeconfig);
  await expect(evict('job', kube)).rejects.toMatchObject({ code: 429, retryAfterMs: 2000 });
  proxy.interfere = ({ method }) => (method === 'POST' ? { drop: 'reply' } : undefined);
  await expect(evict('job', kube)).rejects.toThrow('out of reach');
  await until('the pod to go', async () => !(await kube.find(podPath('job'))));
});

test('a service account can sign in, and may do only what its roles allow', async () => {
  const account = pathOf('serviceaccounts', { namespace: 'default', name: 'default' });
  const { status } = await sandbox.kube.create(`${account}/token`, { spec: {} });
  const kube = clientFor(sandbox.controlPlane.kubeconfigFor(status.token));
  await expect(kube.list(pathOf('nodes'))).rejects.toMatchObject({ code: 403 });
});

test('the API server goes down with the last control-plane machine, and workers do not look dead afterwards', async () => {
  const [cp] = await sandbox.addMachines([{ name: 'cp', controlPlane: true }, 'a']);
  const answers = () => sandbox.kube.list(pathOf('nodes')).then(Boolean, () => false);
  const seen = new Set();
  sandbox.cluster.nodes.on('change', () => node('a') && seen.add(readyOf(node('a'))));
  sandbox.apiFollowsControlPlane = true;
  cp.die();
  await until('the API server to stop', async () => !(await answers()));
  cp.recover();
  await until('the API server to start', answers);
  await cordon('a');
  await barePod(sandbox, 'job', { on: 'a' });
  await until('the cordon to show', () => node('a').spec.unschedulable);
  expect([...seen]).toEqual(['True']);
});

test('nothing of one test is left for the next, not even a volume that would never detach', async () => {
  await sandbox.addMachines(['a']);
  await daemonSet(sandbox, 'agent', { on: ['a'], volume: { unmountMs: Infinity, detachMs: Infinity } });
  await createNamespace(sandbox, 'slipway');
  const secrets = pathOf('secrets', { namespace: 'slipway' });
  await sandbox.kube.create(secrets, { metadata: { name: 'record' } });
  expect(node('a').status.volumesInUse).toHaveLength(1);

  await sandbox.clear();
  await sandbox.addMachines(['a']);

  const collections = [secrets, pathOf('pods'), pathOf('persistentvolumes'), pathOf('volumeattachments')];
  for (const path of collections) expect((await sandbox.kube.list(path)).items).toEqual([]);
  await until('the Node to list no volume', () => !node('a').status.volumesAttached?.length);
});
