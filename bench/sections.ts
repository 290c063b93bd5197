import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SlipwayClient } from '../api/client.js';
import { MINUTE, SECOND } from '../model/basics/duration.js';
import type { PlatformName } from '../sandbox/platforms.js';
import { until } from '../sandbox/until.js';
import { chart } from './chart.js';
import {
  bareScript,
  commandLineTools,
  type Installation,
  type Run,
  scaleDown,
  type Timed,
  withSlipway,
} from './contenders.js';
import { restart, workers } from './failover.js';
import { busyCores, cpuSeconds, median, seconds } from './meters.js';
import { benchPlan } from './plan.js';
import { rolling } from './rolling.js';
import { CLUSTER } from './service.js';
import { deadMachine, THREE_TRIGGERS } from './triggers.js';
import { inWorld, SELECTOR, type Shape, type World } from './world.js';

export interface Options {
  runs: number;
  turns: number;
  sizes: number[];
  heartbeats: boolean;
  drivers: PlatformName[];
  /** Where to draw the headline. */
  chart?: string;
}

const HEADLINE = 200;
const ONE_AT_A_TIME = 2;
/** After this long the API has no earlier answer to give. */
const UNSHARED = 13 * SECOND;

const slipway = (shape: Shape): Promise<Run> =>
  inWorld(shape, (world) => withSlipway(world, (it) => scaleDown(world, it)));
const script = (shape: Shape): Promise<Timed> => inWorld(shape, bareScript);
const cpuOf = ({ serviceCpu, temporalCpu }: Run, machines: number): number => (serviceCpu + temporalCpu) / machines;
const round = (value: number, digits = 1): number => Number(value.toFixed(digits));

function perMachine(run: Run, machines: number): object {
  return {
    'request answered, s': round(run.acceptedSeconds),
    'first eviction, s': round(run.firstEvictionSeconds),
    'service CPU ms': round((run.serviceCpu * 1000) / machines),
    'Temporal CPU ms': round((run.temporalCpu * 1000) / machines),
    events: round(run.events / machines),
    'Kubernetes calls': round(run.kubernetesCalls / machines),
    'service MB (in all)': round(run.peakMegabytes, 0),
  };
}

const typical = <T extends Timed>(runs: T[]): T =>
  runs.toSorted((a, b) => a.seconds - b.seconds)[Math.floor(runs.length / 2)] as T;

function compare(floor: Timed, run: Run, machines: number): void {
  const rounded = ({ profile }: Timed) =>
    Object.fromEntries(Object.entries(profile).map(([key, n]) => [key, round(n)]));
  console.log(`${machines} machines`, {
    script: round(floor.seconds),
    Slipway: round(run.seconds),
    'x script': round(run.seconds / floor.seconds, 2),
    ...perMachine(run, machines),
    'longest history': run.longestHistory,
    'largest history, MB': round(run.largestHistoryMegabytes),
  });
  console.log('Until the last reset, and the CPU seconds until then');
  console.table({ script: rounded(floor), Slipway: rounded(run) });
}

/** The contenders take turns within each run, so that a noisy minute does not fall on one of them alone. */
async function headline({ runs, chart: file }: Options): Promise<void> {
  const shape = { machines: HEADLINE };
  const times = { script: [] as Timed[], slipway: [] as Run[] };
  for (let turn = 0; turn < runs; turn++) {
    times.script.push(await script(shape));
    times.slipway.push(await slipway(shape));
    console.log(`run ${turn + 1} of ${runs} is done`);
  }
  const columns = {
    'script, s': times.script.map(({ seconds }) => seconds),
    'Slipway, s': times.slipway.map(({ seconds }) => seconds),
    'first eviction, s': times.slipway.map(({ firstEvictionSeconds }) => firstEvictionSeconds),
    'CPU ms a machine': times.slipway.map((run) => cpuOf(run, HEADLINE) * 1000),
  };
  for (const [name, all] of Object.entries(columns))
    console.log(`${name}: median ${round(median(all), 2)} of ${all.map((each) => round(each, 2)).join(', ')}`);
  compare(typical(times.script), typical(times.slipway), HEADLINE);
  const hung = await slipway({ ...shape, hung: 10 });
  const tools = await inWorld(shape, commandLineTools);
  const serial =
    ((await inWorld({ machines: ONE_AT_A_TIME }, (world) => bareScript(world, 1))).seconds / ONE_AT_A_TIME) * HEADLINE;
  const [floor, ours] = [typical(times.script).seconds, typical(times.slipway).seconds];
  const bars = [
    { label: 'One at a time (extrapolated)', seconds: serial },
    { label: 'kubectl and talosctl, 200 at a time', seconds: tools },
    { label: 'Slipway', seconds: ours, ours: true },
    { label: 'Slipway, 10 hung: the other 190', seconds: hung.seconds, ours: true },
    { label: 'Bare script, with no safety checks', seconds: floor },
  ];
  console.table(
    bars.map(({ label, seconds }) => ({ label, seconds: round(seconds), 'x script': round(seconds / floor, 2) })),
  );
  if (file) writeFileSync(file, chart('Removing 200 machines that boot in 30 s, on two cores', bars));
}

/** The speed of a shared host drifts, so each run is set against the runs of 200 just before and after it. */
async function betweenSmallRuns(shape: Shape, turns: number): Promise<Run[]> {
  const small = async (): Promise<number> => cpuOf(await slipway({ ...shape, machines: HEADLINE }), HEADLINE);
  const runs: Run[] = [];
  for (let before = await small(); runs.length < turns; ) {
    const [run, after] = [await slipway(shape), await small()];
    const cpu = cpuOf(run, shape.machines);
    runs.push(run);
    console.log(`run ${runs.length}:`, {
      seconds: round(run.seconds),
      'first eviction, s': round(run.firstEvictionSeconds),
      'CPU ms a machine: at 200, here, at 200': [before, cpu, after].map((each) => round(each * 1000)),
      'over that at 200': round((2 * cpu) / (before + after), 2),
    });
    before = after;
  }
  return runs;
}

async function scale({ sizes, turns, heartbeats }: Options): Promise<void> {
  for (const machines of sizes) {
    // Two cores cannot carry the simulated kubelets beyond this.
    const huge = machines > 2000;
    const shape = { machines, podsEach: huge ? 0 : 2, quiet: huge || !heartbeats };
    const floor = await inWorld(shape, async (world) => {
      // Its start is no rest.
      await sleep(20 * SECOND);
      console.log(`the cluster takes ${round(await busyCores(20 * SECOND), 2)} cores at rest`);
      return bareScript(world);
    });
    compare(floor, huge ? await slipway(shape) : typical(await betweenSmallRuns(shape, turns)), machines);
  }
}

async function drivers(options: Options): Promise<void> {
  for (const driver of options.drivers) {
    const floor = await script({ machines: HEADLINE, driver });
    const run = await slipway({ machines: HEADLINE, hung: 3, driver });
    console.log(`${driver}: the healthy 197 of 200 in ${round(run.seconds)} s, the script ${round(floor.seconds)} s`);
  }
}

async function reads(): Promise<void> {
  const shape = { machines: 1000, podsEach: 0 };
  const alone = await slipway(shape);
  await inWorld(shape, (world) =>
    withSlipway(world, async (installation) => {
      const busy: number[] = [];
      let id = '';
      const read = (): Promise<number> => seconds(() => installation.service.client.operation(id));
      const poll = async (ended: AbortSignal): Promise<void> => {
        for (; !ended.aborted; await sleep(SECOND)) busy.push(await read());
      };
      const polled = await scaleDown(world, installation, async (started, ended) => {
        id = started;
        await Promise.all(Array.from({ length: 10 }, () => poll(ended)));
      });
      console.log('1,000 machines', {
        'seconds alone': round(alone.seconds),
        'seconds with ten readers': round(polled.seconds),
        'median read while it runs': round(median(busy), 2),
        'slowest read while it runs': round(Math.max(...busy), 2),
        '95th percentile': round(busy.toSorted((a, b) => a - b)[Math.floor(busy.length * 0.95)] ?? Number.NaN, 2),
        'read once it has ended': round(await sleep(UNSHARED).then(read), 2),
      });
    }),
  );
  await inWorld(shape, (world) => withSlipway(world, ({ service }) => readsAtRest(world, service.client)));
}

async function readsAtRest({ leaving }: World, client: SlipwayClient): Promise<void> {
  const { id } = await client.start(CLUSTER, { kind: 'scale-down', selector: SELECTOR, policy: { maxParallel: 1 } });
  await until('the first reset', () => leaving.some(({ log }) => log.length > 0), 5 * MINUTE);
  const times: number[] = [];
  while (times.length < 3) times.push(await sleep(UNSHARED).then(() => seconds(() => client.operation(id))));
  console.log('1,000 machines, one at a time', { 'median read with no earlier answer': round(median(times), 2) });
}

async function shareOfCore({ service, server }: Installation, ms: number): Promise<object> {
  const pids = [service.child.pid, server.pid];
  const before = pids.map(cpuSeconds);
  await sleep(ms);
  const [ours, temporal] = pids.map((pid, index) =>
    round(((cpuSeconds(pid) - (before[index] ?? 0)) * 100 * SECOND) / ms),
  );
  return { 'service % of a core': ours, 'Temporal % of a core': temporal };
}

async function idle(): Promise<void> {
  await inWorld({ machines: 1000, podsEach: 0 }, async (world) => {
    for (const triggers of [[], THREE_TRIGGERS]) {
      const measure = async (installation: Installation): Promise<void> => {
        await sleep(20 * SECOND);
        console.log(`1,000 Nodes, ${triggers.length} triggers`, await shareOfCore(installation, MINUTE));
      };
      await withSlipway(world, measure, { cluster: { triggers } });
    }
  });
}

/** A parked machine is looked at less and less often, until that is every five minutes. */
async function parked(): Promise<void> {
  await inWorld({ machines: 100, podsEach: 0, hung: 100 }, (world) =>
    withSlipway(world, async (installation) => {
      const { client } = installation.service;
      const { id } = await client.start(CLUSTER, {
        kind: 'scale-down',
        selector: SELECTOR,
        policy: { timeouts: { reset: '1s' } },
      });
      await until('all to park', async () => (await client.operation(id)).counts['failed-hardware'] === 100);
      await sleep(3 * MINUTE);
      console.log('100 machines, parked for 3 minutes', await shareOfCore(installation, MINUTE));
      await sleep(16 * MINUTE);
      console.log('100 machines, parked for 20 minutes', await shareOfCore(installation, 5 * MINUTE));
    }),
  );
}

export const SECTIONS: Record<string, (options: Options) => Promise<void>> = {
  headline,
  scale,
  drivers,
  rolling,
  reads,
  idle,
  parked,
  dead: deadMachine,
  workers,
  restart,
  plan: async ({ runs }) => console.table(benchPlan([1000, 10_000], runs)),
};
