import { pathOf } from '../../adapters/kubernetes/paths.js';
import { SECOND } from '../../model/basics/duration.js';
import { remember } from '../../model/basics/maps.js';
import type { KubeObject, Node } from '../../model/cluster/objects.js';
import { type ApiProxy, apiProxy } from '../../sandbox/interference.js';
import type { SimulatedMachine } from '../../sandbox/machine.js';
import type { Sandbox } from '../../sandbox/sandbox.js';
import type { EtcdEvent } from '../../sandbox/talos/etcd.js';
import { daemonSet, deployment, disruptionBudget, statefulSet } from '../../sandbox/workloads.js';
import { Random } from '../room/random.js';
import { followEtcd } from './etcd.js';
import type { Evidence, MachineLog, Remains } from './evidence.js';
import { type Gatekeeper, startGatekeeper } from './gate.js';
import { type DriverName, driverOf, GROUNDS, type Ground } from './grounds.js';

/** Every timeout. A healthy machine needs 3 s, or 8 s where it drops a call. */
export const TIMEOUT = 15 * SECOND;
const WORKERS = Array.from({ length: 10 }, (_, index) => `w${index}`);
const CONTROL_PLANE = ['cp0', 'cp1', 'cp2'];
/** These wait at an approval gate. */
const GUARDED = ['w8', 'w9'];
/** Workers that no request but `delete-cluster` covers. */
const BYSTANDERS = ['keep0', 'keep1'];

const CONTROLLER = { kind: 'Deployment', namespace: 'default', name: 'provider' };
const REPLICAS = 2;

const isWorker = ({ labels }: SimulatedMachine): boolean => labels.pool === 'workers';

/** One seed's cluster, and the record of what happens to it. */
export class World {
  readonly name: string;
  readonly maxUnavailable: number;
  readonly controlPlane: string[];
  etcd: EtcdEvent[] = [];
  readonly #logs = new Map<string, MachineLog>();

  private constructor(
    readonly seed: number,
    readonly sandbox: Sandbox,
    readonly proxy: ApiProxy,
    readonly gate: Gatekeeper,
    readonly driver: DriverName,
    readonly ground: Ground,
  ) {
    this.name = `seed-${seed}`;
    this.maxUnavailable = this.dice('budget').int(3, 5);
    this.controlPlane = ground.controlPlane ? CONTROL_PLANE : [];
  }

  static async start(seed: number, sandbox: Sandbox, driver = driverOf(seed)): Promise<World> {
    const ground: Ground = GROUNDS[driver](diceFor(seed, 'ground'), sandbox.controlPlane.dir);
    await sandbox.usePlatforms(ground.platforms);
    const world = new World(seed, sandbox, await apiProxy(sandbox), await startGatekeeper(sandbox), driver, ground);
    await world.#populate();
    return world;
  }

  /** Those that a cloud has launched are among them, and those that it has terminated are not. */
  get workers(): string[] {
    const { machines } = this.sandbox;
    return machines.filter((machine) => isWorker(machine) && machine.stage !== 'terminated').map(({ name }) => name);
  }

  /** This cluster's block of Slipway's config. */
  get config(): object {
    const names = ['unreachable', 'drain', 'detach', 'reschedule', 'reset', 'rejoin', 'upgrade'];
    return {
      ...this.sandbox.clusterConfig,
      machines: { ...(this.sandbox.clusterConfig.machines as object), ...this.ground.settings },
      kubeconfig: this.proxy.kubeconfig,
      janitor: { every: '15s', stuckAfter: '5s' },
      gates: [this.gate.settings, { name: 'change', at: ['before-drain'], selector: 'approval', approval: {} }],
      triggers: [
        {
          name: 'dead',
          selector: 'pool=workers',
          when: { condition: 'Ready', for: '4s' },
          do: this.ground.ladder,
          settle: '1s',
        },
      ],
      budgets: [{ maxUnavailable: this.maxUnavailable }],
      policy: { timeouts: Object.fromEntries(names.map((name) => [name, `${TIMEOUT}ms`])), suspend: [CONTROLLER] },
    };
  }

  /** Each actor has dice of its own, so that what one sees does not change what another does. */
  dice(actor: string): Random {
    return diceFor(this.seed, actor);
  }

  markUnsound(name: string, since = Date.now()): void {
    const log = this.#logOf(this.sandbox.machine(name));
    log.unsoundSince = Math.min(log.unsoundSince ?? since, since);
  }

  async remains(held: string[]): Promise<Remains> {
    const { kube } = this.sandbox;
    const [{ items: nodes }, { spec, metadata }] = await Promise.all([
      kube.list<Node>(pathOf('nodes')),
      kube.get<KubeObject & { spec: { replicas?: number } }>(pathOf('deployments', CONTROLLER)),
    ]);
    return {
      nodes,
      held,
      controller: { replicas: spec.replicas, wanted: REPLICAS, annotations: metadata.annotations },
    };
  }

  evidence(told: Pick<Evidence, 'requests' | 'operations' | 'remains'>): Evidence {
    const { sandbox } = this;
    const { release, managed, ladder } = this.ground;
    return {
      ...told,
      ...{ release, managed, ladder },
      maxUnavailable: this.maxUnavailable,
      machines: sandbox.machines.map((machine) => this.#logOf(machine)),
      etcd: this.etcd,
      opened: this.gate.opened,
      pods: sandbox.podLog,
      podCalls: sandbox.podCalls(),
      volumes: sandbox.volumeLog,
    };
  }

  async #populate(): Promise<void> {
    const { sandbox } = this;
    const random = this.dice('cluster');
    const taints = [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }];
    const specs = [
      ...this.controlPlane.map((name) => ({ name, controlPlane: true, taints })),
      ...WORKERS.map((name) => ({
        name,
        labels: { pool: 'workers', ...(GUARDED.includes(name) && { approval: 'needed' }) },
      })),
      ...BYSTANDERS.map((name) => ({ name })),
    ];
    const machines = await sandbox.addMachines(specs.map((spec) => ({ ...spec, bootMs: random.int(800, 3000) })));
    for (const machine of machines) this.#logOf(machine);
    this.etcd = followEtcd(sandbox);
    const noteDeletion = (now?: Node, before?: Node): void => {
      if (now && !before) this.#logOf(sandbox.machine(now.metadata.name));
      const gone = before && before.metadata.uid !== now?.metadata.uid;
      if (gone) this.#logs.get(before.metadata.name)?.nodeDeletedAt.push(Date.now());
    };
    sandbox.cluster.nodes.on('change', noteDeletion);
    sandbox.closers.push(async () => void sandbox.cluster.nodes.off('change', noteDeletion));

    const some = (count: number): string[] => random.shuffle(WORKERS).slice(0, count);
    await Promise.all([
      deployment(sandbox, 'web', { on: some(8), stopMs: 400, startMs: 200 }),
      deployment(sandbox, CONTROLLER.name, { on: some(REPLICAS) }),
      statefulSet(sandbox, 'db', { on: some(4), stopMs: 300, volume: { unmountMs: 400, detachMs: 300 } }),
      daemonSet(sandbox, 'agent', { startMs: 300 }),
    ]);
    await disruptionBudget(sandbox, 'web', { maxUnavailable: 3 });
  }

  #logOf(machine: SimulatedMachine): MachineLog {
    const { name, controlPlane, log } = machine;
    return remember(this.#logs, name, () => {
      const stages: MachineLog['stages'] = [];
      machine.on('change', () =>
        stages.push({
          at: Date.now(),
          stage: machine.stage,
          configured: machine.configured,
          kubeletDead: machine.faults.kubeletDead,
        }),
      );
      return { name, controlPlane, worker: isWorker(machine), log, stages, nodeDeletedAt: [] };
    });
  }
}

export function diceFor(seed: number, actor: string): Random {
  return new Random([...actor].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1_000_003, seed));
}
