/**
 * The real workflows, activities and API on a real Temporal, with fake adapters. A file shares one Temporal and one
 * worker, and its tests run at once, each in a cluster of its own:
 *
 *     test('...', async ({ startScenario }) => {
 *       const { sandbox, slipway } = await startScenario({ machines: ['w1', 'w2'] });
 *     });
 */

import { fileURLToPath } from 'node:url';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { pino } from 'pino';
import { test as base } from 'vitest';
import { createActivities } from '../../../activities/index.js';
import { kubernetesOver } from '../../../adapters/cluster.js';
import { Drivers, entryOf } from '../../../adapters/drivers/assignment.js';
import { Notifier } from '../../../adapters/notifier.js';
import { scratchFolder } from '../../../adapters/programs/scratch.js';
import { Snapshots } from '../../../adapters/snapshots.js';
import { dataConverter } from '../../../adapters/temporal/codec.js';
import { startEmbeddedTemporal } from '../../../adapters/temporal/embedded.js';
import { prepareNamespace } from '../../../adapters/temporal/namespace.js';
import { createTrigger } from '../../../adapters/triggers/trigger.js';
import { buildApi } from '../../../api/app.js';
import { temporalClient } from '../../../config/temporal.js';
import { clusterRules } from '../../../model/config/cluster-rules.js';
import { gateSettings } from '../../../model/gates/settings.js';
import { triggerSettings } from '../../../model/triggers/settings.js';
import { Sandbox } from '../../../sandbox/sandbox.js';
import { startTriggers } from '../../../worker/duties.js';
import { TUNING } from '../../../worker/tuning.js';
import { LeanWorker } from '../../../worker/workflow-thread.js';
import { send } from '../service.js';
import { Slipway, TIMEOUTS } from '../slipway.js';
import { FakeCluster } from './kubernetes.js';
import { FakePlatform } from './machines.js';

const BUNDLE = fileURLToPath(new URL('../../../dist/worker/workflow-bundle.js', import.meta.url));
const log = pino({ level: 'silent' });
const taskQueue = 'fake';

async function startService(settings) {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const server = await startEmbeddedTemporal({ settings });
  const temporal = temporalClient({ connection: { address: server.address }, namespace: 'default' });
  await prepareNamespace(temporal);
  const clusters = new Map();
  const connection = await NativeConnection.connect({ address: server.address });
  const activities = createActivities({
    clusters,
    temporal,
    taskQueue,
    notifier: new Notifier([], temporal, taskQueue),
  });
  const workflowBundle = { codePath: BUNDLE };
  const worker = await LeanWorker.create({
    ...TUNING,
    connection,
    taskQueue,
    dataConverter,
    workflowBundle,
    activities,
  });
  const running = worker.run();
  async function stop() {
    worker.shutdown();
    await running;
    await Promise.all([connection.close(), temporal.connection.close()]);
    await server.kill();
  }
  return { temporal, clusters, dir: scratchFolder('fake').dir, stop };
}

async function startCluster(
  { temporal, clusters, dir },
  closers,
  { machines = [], bmcs = false, cluster = {}, gates = [], sorts = {}, triggers = [], ...options },
) {
  const name = `c${clusters.size}`;
  const [objects, platform] = [new FakeCluster(), new FakePlatform()];
  const controlPlane = { dir, kube: objects.client(), stop: async () => {} };
  const sandbox = new Sandbox(controlPlane, { deathNoticedMs: 1000, ...options }, objects.client());
  sandbox.podCalls = (pod) => objects.podCalls.filter((call) => !pod || call.pod === pod);
  const rulesOf = ({ policy, ...rest }) => clusterRules.parse({ ...rest, policy: { timeouts: TIMEOUTS, ...policy } });
  const own = {
    ...kubernetesOver(objects.client('slipway'), 'a key for tests'),
    gates: gateSettings.parse(gates).map((settings) => ({ settings, sort: sorts[settings.name] })),
    ...{ name, log, rules: rulesOf(cluster), snapshots: new Snapshots(dir) },
    ...{ drivers: new Drivers([entryOf(platform.driver, 'fake')]), power: bmcs ? platform.power : undefined },
  };
  const context = { keyName: (key) => key, drivers: own.drivers, hasPower: bmcs };
  own.triggers = triggerSettings.parse(triggers).map((settings) => createTrigger(settings, context));
  clusters.set(name, own);
  await Promise.all(sandbox.cluster.mirrors.map((mirror) => mirror.ready()));
  await sandbox.usePlatforms([async () => platform]);
  await sandbox.addMachines(machines);
  if (triggers.length > 0) await startTriggers(temporal, taskQueue, name);

  const settings = { allowedHosts: [], tokens: [], requestsPerMinute: 1_000_000, version: 'test' };
  const app = await buildApi({ clusters: new Map([[name, own]]), temporal, taskQueue, log }, settings);
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  closers.push(async () => {
    const open = temporal.workflow.list({ query: `SlipwayCluster = '${name}' AND ExecutionStatus = 'Running'` });
    for await (const { workflowId } of open)
      await temporal.workflow
        .getHandle(workflowId)
        .terminate()
        .catch(() => {});
    own.cache.stop();
    await Promise.all([app.close(), sandbox.stop()]);
  });
  const service = { url, log: '', tail: () => '', request: (...request) => send(url, ...request) };
  return {
    sandbox,
    temporal,
    platform,
    cluster: own,
    slipway: new Slipway(service, temporal, name),
    reconfigure: async ({ cluster }) => Object.assign(own, { rules: rulesOf(cluster) }),
  };
}

/** `settings` are Temporal's dynamic ones. */
export const testWith = (settings = {}) =>
  base.extend({
    service: [
      // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's needs from this pattern
      async ({}, use) => {
        const service = await startService(settings);
        await use(service);
        await service.stop();
      },
      { scope: 'file' },
    ],
    async startScenario({ service }, use) {
      const closers = [];
      await use((setup = {}) => startCluster(service, closers, setup));
      await Promise.all(closers.map((close) => close()));
    },
  }).concurrent;

export const test = testWith();
