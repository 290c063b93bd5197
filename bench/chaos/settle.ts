import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError } from '@temporalio/client';
import { ignoring } from '../../adapters/kubernetes/client.js';
import { pathOf } from '../../adapters/kubernetes/paths.js';
import { SECOND } from '../../model/basics/duration.js';
import { messageOf } from '../../model/basics/errors.js';
import { holderOf } from '../../model/cluster/marks.js';
import { NO_CONFIG } from '../../model/machine/reasons.js';
import { traitsOf } from '../../model/operation/kinds.js';
import { admissionId, HOLDS_QUERY, type Hold } from '../../model/operation/protocol.js';
import type { OperationMachine } from '../../model/operation/views.js';
import { isFinal, isParked } from '../../model/operation/vocabulary.js';
import { until } from '../../sandbox/until.js';
import type { Remains } from './evidence.js';
import { tracesIn, unrestIn, wasLeftClosed } from './judge.js';
import type { Operator } from './operator.js';

const ORDER_EVERY = 6 * SECOND;
const REOPEN = {
  metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': null } },
  spec: { unschedulable: null },
};

/**
 * Does what Slipway's reasons ask of an operator, and no more: resumes, approves, retries, undrains, force-removes the dead, and uncordons
 * a machine that is said to stay cordoned. It cancels only what etcd forbids, so a machine that cannot finish shows.
 */
export class Settler {
  readonly #orderedAt = new Map<string, number>();

  constructor(private readonly operator: Operator) {}

  /** Resolves once all is at rest, or at the deadline. */
  async settle(deadline: number): Promise<Remains> {
    const { world } = this.operator;
    await this.#until(deadline, async () => [...tracesIn(await world.remains(await this.#held()))].length === 0);
    return world.remains(await this.#held());
  }

  async deleteCluster(deadline: number): Promise<void> {
    const { world } = this.operator;
    world.sandbox.apiFollowsControlPlane = true;
    const started = await this.operator.start({ kind: 'delete-cluster', confirm: world.name });
    if (started) await this.#until(deadline, async () => true);
  }

  async #until(deadline: number, isClean: () => Promise<boolean>): Promise<void> {
    const { operator } = this;
    for (; Date.now() < deadline; await sleep(SECOND)) {
      const operations = await operator.look().catch((error) => {
        operator.diary.remark(operator.world.name, `cannot look: ${messageOf(error)}`);
      });
      if (!operations) continue;
      const acted = await this.#act();
      if (!acted && [...unrestIn(operations)].length === 0 && (await isClean())) return;
    }
  }

  /** Resolves with whether there was anything to do. */
  async #act(): Promise<boolean> {
    const { operator } = this;
    const { sandbox } = operator.world;
    const todo = new Map<string, () => Promise<unknown>>();
    for (const { id, state, endedAt } of operator.operations) {
      if (state === 'paused' && !endedAt) todo.set(id, () => operator.signal(id, 'resume'));
    }
    const [held, parked] = [operator.held(), operator.held(isParked)];
    const drained = operator.drained();
    const closed = operator.operations.flatMap(({ machines }) => machines.filter(wasLeftClosed));
    for (const { name, stage, faults } of sandbox.machines) {
      const node = sandbox.cluster.nodes.get(name);
      const dead = stage === 'off' || stage === 'terminated' || (stage === 'down' && faults.hang);
      if (this.#cannotBeSpared(name)) {
        todo.set(name, () => operator.cancelMachine(name));
      } else if (!dead && this.#awaitsApproval(name)) {
        todo.set(name, () => operator.approve(name));
      } else if (parked.includes(name)) {
        todo.set(name, () => (dead || this.#hasNoConfig(name) ? operator.forceRemove(name) : operator.retry(name)));
      } else if (held.includes(name) || !node || holderOf(node) || sandbox.apiFollowsControlPlane) {
        if (held.includes(name) && stage === 'down' && faults.hang) todo.set(name, () => operator.forceRemove(name));
      } else if (dead || stage === 'maintenance') {
        todo.set(name, () => operator.forceRemove(name));
      } else if (drained.includes(name)) {
        todo.set(name, () => operator.start({ kind: 'undrain', machines: [name] }));
      } else if (stage === 'running' && node.spec?.unschedulable && closed.some((machine) => machine.name === name)) {
        todo.set(name, () => sandbox.kube.patch(pathOf('nodes', { name }), REOPEN).catch(ignoring(404)));
      }
    }
    const due = [...todo].filter(([key]) => Date.now() - (this.#orderedAt.get(key) ?? 0) >= ORDER_EVERY);
    for (const [key] of due) this.#orderedAt.set(key, Date.now());
    await Promise.all(due.map(([, act]) => act()));
    return todo.size > 0;
  }

  /** A workflow that was terminated has left it wiped, and no retry of a reboot or an upgrade brings it back. */
  #hasNoConfig(name: string): boolean {
    return this.#shown(name).some(({ phase, reason }) => isParked(phase) && reason.includes(NO_CONFIG));
  }

  #awaitsApproval(name: string): boolean {
    return this.#shown(name).some(({ phase, gate }) => !isFinal(phase) && gate?.name === 'change');
  }

  /** The machine as each of its operations shows it. */
  #shown(name: string): OperationMachine[] {
    return this.operator.operations.flatMap(({ machines }) => machines).filter((each) => each.name === name);
  }

  /** Since the plan, another operation may have shrunk etcd, or been terminated just after its machine left it. */
  #cannotBeSpared(name: string): boolean {
    const { operations, world } = this.operator;
    const voters = world.etcd.at(-1)?.voters ?? 0;
    const nodes = world.controlPlane.filter((each) => world.sandbox.cluster.nodes.get(each));
    const isUp = (each: string): boolean => world.sandbox.machine(each).stage === 'running';
    const memberless = nodes.every(isUp) && nodes.length > voters;
    return operations.some(
      ({ kind, machines }) =>
        (memberless || voters <= (traitsOf(kind).member === 'stops' ? 2 : 1)) &&
        machines.some((each) => each.name === name && each.phase === 'blocked' && each.reason.includes('quorum')),
    );
  }

  /** A query fails while no worker has taken over from one that died. */
  #held(): Promise<string[]> {
    const { service, world } = this.operator;
    const admission = service.temporal.workflow.getHandle(admissionId(world.name));
    const ask = async (): Promise<string[]> => {
      if ((await admission.describe()).status.name !== 'RUNNING') return [];
      return (await admission.query<Hold[]>(HOLDS_QUERY)).map(({ name }) => name);
    };
    return until('admission to answer', () => ask().catch((error) => error instanceof WorkflowNotFoundError && []));
  }
}
