import { setTimeout as sleep } from 'node:timers/promises';
import { type Request, SlipwayError } from '../../api/client.js';
import { SECOND } from '../../model/basics/duration.js';
import { messageOf } from '../../model/basics/errors.js';
import { isDrained } from '../../model/cluster/drained.js';
import { admissionId, machineId, operationId } from '../../model/operation/protocol.js';
import type { OperationView } from '../../model/operation/views.js';
import { isFinal, isParked, type Phase } from '../../model/operation/vocabulary.js';
import type { SimulatedMachine } from '../../sandbox/machine.js';
import type { Random } from '../room/random.js';
import type { Evidence } from './evidence.js';
import { wasLeftClosed } from './judge.js';
import type { Service } from './service.js';
import { type Diary, repeat, type Weighted } from './storm.js';
import type { World } from './world.js';

/** Uses one cluster through the REST API, and through Temporal as its Web UI would. */
export class Operator {
  readonly requests: Evidence['requests'] = [];
  /** As they were last seen. */
  operations: OperationView[] = [];

  constructor(
    readonly world: World,
    readonly service: Service,
    readonly diary: Diary,
  ) {}

  async look(): Promise<OperationView[]> {
    const { client } = this.service;
    const { operations } = await client.operations({ cluster: this.world.name, limit: 200 });
    const isOver = ({ endedAt, machines, reason }: OperationView): boolean =>
      Boolean(endedAt) && !reason && machines.every(({ phase }) => isFinal(phase));
    this.operations = await Promise.all(
      operations.map(
        ({ id }) => this.operations.find((seen) => seen.id === id && isOver(seen)) ?? client.operation(id),
      ),
    );
    for (const machine of this.operations.flatMap(({ machines }) => machines).filter(wasLeftClosed)) {
      this.world.markUnsound(machine.name, Date.parse(machine.since));
    }
    return this.operations;
  }

  held(which: (phase: Phase) => boolean = () => true): string[] {
    return this.operations
      .flatMap(({ machines }) => machines)
      .filter(({ phase }) => !isFinal(phase) && which(phase))
      .map(({ name }) => name);
  }

  /** Resolves with whether it was accepted. A refusal or an outage is an answer; anything else is a fault. */
  async order(kind: string, detail: string, call: () => Promise<unknown>): Promise<boolean> {
    this.diary.remark(this.world.name, `asks for ${kind} ${detail}`);
    try {
      await call();
      this.diary.write(this.world.name, kind, detail);
      return true;
    } catch (error) {
      if (!(error instanceof SlipwayError) || error.status === 400 || error.status === 500) throw error;
      this.diary.remark(this.world.name, `${kind} ${detail} got ${error.status}: ${error.message}`);
      return false;
    }
  }

  /** Sends it again under the same key while there is no answer, and with `twice` as if the answer had been lost. */
  start(wanted: Request, twice = false): Promise<boolean> {
    const reason = `${this.world.name} request ${this.requests.length}`;
    const request = { ...wanted, reason };
    this.requests.push(request);
    const send = async (tries: number): Promise<unknown> =>
      this.service.client.start(this.world.name, request, reason.replaceAll(' ', '-')).catch(async (error) => {
        if (!error.passing || tries === 0) throw error;
        await sleep(SECOND);
        return send(tries - 1);
      });
    return this.order(request.kind, JSON.stringify(request), () => send(2).then(() => twice && send(2)));
  }

  async forceRemove(name: string): Promise<boolean> {
    const { world, service, requests } = this;
    const reason = `${world.name} request ${requests.length}`;
    requests.push({ kind: 'scale-down', machines: [name], reason, forceRemove: true });
    if (world.sandbox.machine(name).stage !== 'running') world.markUnsound(name);
    return this.order('force-remove', name, () => service.client.forceRemove(world.name, name, { reason }));
  }

  retry(name: string): Promise<boolean> {
    return this.order('retry', name, () => this.service.client.retry(this.world.name, name));
  }

  approve(name: string): Promise<boolean> {
    return this.order('approve', name, () => this.service.client.approve(this.world.name, name, { gate: 'change' }));
  }

  /** Those that a `drain` has left, and that no operation holds. */
  drained(): string[] {
    const nodes = this.world.sandbox.cluster.nodes.all().filter(isDrained);
    const held = new Set(this.held());
    return nodes.map(({ metadata }) => metadata.name).filter((name) => !held.has(name));
  }

  cancelMachine(name: string): Promise<boolean> {
    return this.order('cancel of a machine', name, () => this.service.client.cancelMachine(this.world.name, name));
  }

  signal(id: string, signal: 'pause' | 'resume' | 'cancel'): Promise<boolean> {
    return this.order(signal, id, () => this.service.client.signal(id, signal));
  }

  async terminate(workflowId: string): Promise<void> {
    const { temporal } = this.service;
    const terminate = () => temporal.workflow.getHandle(workflowId).terminate('chaos');
    await temporal.withDeadline(Date.now() + 2 * SECOND, terminate).then(
      () => this.diary.write(this.world.name, `${workflowId.split(':')[0]} terminated`, workflowId),
      (error) => this.diary.remark(this.world.name, `${workflowId} was not terminated: ${messageOf(error)}`),
    );
  }

  /** The first operation starts in calm, so that the first failure finds work under way. */
  async begin(): Promise<void> {
    await this.start(this.#invent(this.world.dice('first')));
  }

  /** Three people act at random until `end`: two start operations, and the third interferes with them. */
  async meddle(end: number): Promise<void> {
    const { world } = this;
    const starters = [world.dice('one starter'), world.dice('another starter')];
    const orders = world.dice('orders');
    const on = (names: () => string[], act: (name: string) => Promise<unknown>) => async () => {
      const name = orders.pick<string | undefined>(names());
      if (name !== undefined) await act(name);
    };
    const open = (state?: string) => () =>
      this.operations.filter((each) => !each.endedAt && (state ?? each.state) === each.state).map(({ id }) => id);
    const held = () => this.held();
    const parked = () => this.held(isParked);
    const down = () => world.sandbox.machines.filter(({ stage }) => stage === 'down').map(({ name }) => name);
    const any = () => world.sandbox.machines.map(({ name }) => name);
    const gated = () => this.held((phase) => phase === 'gated');
    // With both gone nothing is left to notice, until a request or a queued machine's reminder minutes later.
    const lead = orders.chance(0.5) ? () => [admissionId(world.name)] : () => open()().map(operationId);
    const interference: Weighted = [
      [2, on(open(), (id) => this.signal(id, 'pause'))],
      [4, on(open('paused'), (id) => this.signal(id, 'resume'))],
      [1, on(open(), (id) => this.signal(id, 'cancel'))],
      [1, on(held, (name) => this.cancelMachine(name))],
      [2, on(held, (name) => this.retry(name))],
      [2, on(parked, (name) => this.retry(name))],
      [4, on(gated, (name) => this.approve(name))],
      [2, on(down, (name) => this.forceRemove(name))],
      [1, on(any, (name) => this.forceRemove(name))],
      [1, on(held, (name) => this.terminate(machineId(world.name, name)))],
      [2, on(lead, (id) => this.terminate(id))],
    ];
    await Promise.all([
      repeat(world.dice('looks'), end, [SECOND, 2 * SECOND], [[1, () => this.look().catch(() => {})]]),
      ...starters.map((dice) =>
        repeat(dice, end, [500, 7 * SECOND], [[1, () => this.start(this.#invent(dice), dice.chance(0.3))]]),
      ),
      repeat(orders, end, [200, 2 * SECOND], interference),
    ]);
  }

  /** Mostly of machines that are free, and now and then of one that another operation holds. */
  #invent(random: Random): Request {
    const { ground, workers, controlPlane, sandbox } = this.world;
    const { cluster, machines: all } = sandbox;
    const held = random.chance(0.85) ? this.held() : [];
    const free = (names: string[]): string[] => random.shuffle(names.filter((name) => !held.includes(name)));
    const members = (names: string[]): string[] => free(names).filter((name) => cluster.nodes.get(name));
    const isReleased = ({ stage, configured }: SimulatedMachine): boolean =>
      ground.release === 'power-off' ? stage === 'off' : !configured;
    const spares = free(all.filter((m) => isReleased(m) && !cluster.nodes.get(m.name)).map(({ name }) => name));
    const policy = {
      maxParallel: random.pick([1, 2, '100%', '100%']),
      canary: random.pick([0, 0, 0, 1]),
      onFailedHardware: random.pick(['hold', 'force-remove'] as const),
    };
    if (spares.length > 0 && random.chance(0.6)) return { kind: 'join', machines: spares.slice(0, 3), policy };
    if (this.drained().length > 0 && random.chance(0.6)) return { kind: 'undrain', machines: this.drained(), policy };

    const kind = random.pick(ground.kinds);
    const target = kind === 'upgrade' ? ground.target : undefined;
    if (random.chance(0.2)) return { kind, ...target, count: random.int(1, 3), selector: 'pool=workers', policy };
    // The machines of a larger operation with nothing to suspend get their first slots by way of it.
    const large = random.chance(0.4);
    const machines = [
      ...members(workers).slice(0, large ? random.int(4, 5) : random.int(1, 3)),
      ...members(controlPlane).slice(0, random.pick([0, 0, 1, 2])),
    ];
    const suspend = large ? [] : undefined;
    return { kind, ...target, machines: machines.length > 0 ? machines : ['w0'], policy: { ...policy, suspend } };
  }
}
