/** What the workflows ask of Temporal itself, to carry on when one of them has been terminated. */

import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import pRetry from 'p-retry';
import { batched } from '../../adapters/batched.js';
import { askAdmission } from '../../adapters/temporal/admission.js';
import { describeRun, inputOf, listRuns, type Run, unlessNotFound } from '../../adapters/temporal/runs.js';
import type { Grant } from '../../model/admission/ledger.js';
import {
  type Abandoned,
  INTERNAL,
  type MachineStanding,
  type OperationStanding,
  type Recovered,
} from '../../model/admission/messages.js';
import { SECOND } from '../../model/basics/duration.js';
import { rootMessage } from '../../model/basics/errors.js';
import { remember } from '../../model/basics/maps.js';
import {
  type AdmitReply,
  type AdmitRequest,
  ATTRIBUTES,
  admissionId,
  type Board,
  clusterAttributes,
  HOLDS_QUERY,
  type Hold,
  type MachineResult,
  type MachineStatus,
  machineId,
  machineNameIn,
  type OperationInput,
  type OperationStatus,
  operationId,
  WORKFLOWS,
} from '../../model/operation/protocol.js';
import { FINAL_PHASES, isFinal } from '../../model/operation/vocabulary.js';
import type { Dismissal } from '../../model/triggers/remedy.js';
import { activitySignal } from '../heartbeat.js';

const CUT_SHORT = `ExecutionStatus IN ("Terminated", "Failed", "TimedOut", "Canceled")`;

const STANDING_PATIENCE = 30 * SECOND;

const isRunning = (run: Run | undefined): boolean => run?.execution === 'RUNNING';

export class Inventory {
  readonly #limit = pLimit(20);
  readonly #heldBy = new Map<string, (name: string) => Promise<boolean>>();

  constructor(
    private readonly client: Client,
    private readonly taskQueue: string,
  ) {}

  /** Leaves out the runs of an earlier release, which this one has taken over. */
  get #onQueue(): string {
    return `TaskQueue = ${JSON.stringify(this.taskQueue)}`;
  }

  /** A queued machine does nothing by itself, so nothing else would start an admission that was terminated. */
  async reviveAdmission(cluster: string): Promise<void> {
    if (await this.board(cluster)) return;
    const open = `${ATTRIBUTES.cluster} = "${cluster}" AND ${ATTRIBUTES.operation} IS NOT NULL AND ExecutionStatus = "Running"`;
    const { count } = await this.client.workflow.count(`${open} AND ${this.#onQueue}`);
    if (count > 0) await this.signalAdmission(cluster, INTERNAL.report, {});
  }

  async signalAdmission(cluster: string, signal: string, message: unknown): Promise<void> {
    await this.client.workflow.signalWithStart(WORKFLOWS.admission, {
      workflowId: admissionId(cluster),
      taskQueue: this.taskQueue,
      args: [{ cluster }],
      signal,
      signalArgs: [message],
      typedSearchAttributes: clusterAttributes(cluster),
    });
  }

  async holds(cluster: string): Promise<Hold[]> {
    await this.reviveAdmission(cluster);
    const query = () => this.client.workflow.getHandle(admissionId(cluster)).query<Hold[]>(HOLDS_QUERY);
    if (!(await this.board(cluster))) return [];
    return pRetry(() => this.client.withDeadline(Date.now() + 10 * SECOND, query), {
      retries: 5,
      minTimeout: 100,
      maxRetryTime: 25 * SECOND,
    });
  }

  /** Asks for the workflow itself, since a listing lags. */
  async hasWorkflow(cluster: string, name: string): Promise<boolean> {
    const describe = () => describeRun(this.client, machineId(cluster, name));
    return isRunning(await this.#limit(() => this.client.withDeadline(Date.now() + 10 * SECOND, describe)));
  }

  /** A machine that is queued may have no workflow yet. */
  async isHeld(cluster: string, name: string): Promise<boolean> {
    if (await this.hasWorkflow(cluster, name)) return true;
    const ask = async (names: readonly string[]): Promise<boolean[]> => {
      const held = new Set((await this.holds(cluster)).map((hold) => hold.name));
      return names.map((each) => held.has(each));
    };
    return remember(this.#heldBy, cluster, () => batched(ask))(name);
  }

  admit(cluster: string, request: AdmitRequest): Promise<AdmitReply> {
    return askAdmission(this.client, this.taskQueue, cluster, request);
  }

  async dismiss(cluster: string, { name, operation }: Hold, why: Dismissal): Promise<void> {
    await this.client.workflow
      .getHandle(machineId(cluster, name))
      .signal(INTERNAL.dismiss, operation, why)
      .catch(unlessNotFound);
  }

  /** A grant to a workflow that has ended is dropped, and its entry is taken back with the next review. */
  async grant(cluster: string, grants: [name: string, Grant][]): Promise<void> {
    const signal = activitySignal();
    const send = async ([name, grant]: [string, Grant]): Promise<void> => {
      signal.throwIfAborted();
      await this.client.workflow
        .getHandle(machineId(cluster, name))
        .signal(INTERNAL.grant, grant)
        .catch(unlessNotFound);
    };
    await Promise.all(grants.map((grant) => this.#limit(send, grant)));
  }

  async board(cluster: string): Promise<Board | undefined> {
    const admission = await this.#describe<Board>(admissionId(cluster));
    return isRunning(admission) ? (admission?.status ?? {}) : undefined;
  }

  /** The listing lags, so the board that admission last posted is read too. */
  async openOperations(cluster: string): Promise<string[]> {
    const inCluster = `${ATTRIBUTES.cluster} = "${cluster}"`;
    const open = await this.#list(
      `${inCluster} AND ${ATTRIBUTES.operation} IS NOT NULL AND ExecutionStatus = "Running"`,
    );
    const ended = await this.#list<Board>(`WorkflowId = "${admissionId(cluster)}" AND ${CUT_SHORT}`);
    const last = ended.sort((a, b) => Number(b.endedAt) - Number(a.endedAt))[0];
    return [...new Set([...Object.keys(last?.status ?? {}), ...open.flatMap(({ operation }) => operation ?? [])])];
  }

  async recover(cluster: string, id: string): Promise<Recovered | null> {
    const parent = await this.#describe<OperationStatus>(operationId(id));
    if (parent?.execution === 'COMPLETED') return null;
    const own = isRunning(parent) ? await this.#askStanding<OperationStanding>(operationId(id)) : undefined;
    const listed = own
      ? []
      : await this.#list(
          `${ATTRIBUTES.operation} = "${id}" AND WorkflowType = "${WORKFLOWS.machine}" AND ExecutionStatus = "Running"`,
        );
    const names = own?.open ?? listed.map(({ workflowId }) => machineNameIn(workflowId));
    const standings = await Promise.all(names.map((name) => this.#standingOf(cluster, name, id)));
    const machines = standings.flatMap((standing) => standing ?? []);
    const candidate = machines.map(({ candidate, report }) => ({ candidate, report }));

    if (own) {
      const { open: _open, ...rest } = own;
      const open = new Set(names);
      return { ...rest, unstarted: own.unstarted.filter(({ name }) => !open.has(name)), machines: candidate };
    }
    const operation =
      machines[0]?.operation ?? (parent && (await inputOf<OperationInput>(this.client, parent))?.operation);
    if (!operation) return null;
    const { paused = false, cancelled = false, tripped } = parent?.status ?? {};
    const report = { id, launched: true, paused, cancelled };
    return { operation, report, tripped, done: 0, spared: true, unstarted: [], machines: candidate };
  }

  async findAbandoned(operations: string[]): Promise<Abandoned> {
    const abandoned: Abandoned = { machines: [], operations: [] };
    for (const id of operations) {
      for (const { workflowId, type } of await this.#list(
        `${ATTRIBUTES.operation} = "${id}" AND ${CUT_SHORT} AND ${this.#onQueue}`,
      )) {
        if (!(await this.#isLost(workflowId, id))) continue;
        if (type === WORKFLOWS.machine) abandoned.machines.push({ name: machineNameIn(workflowId), operation: id });
        if (type === WORKFLOWS.operation) abandoned.operations.push(id);
      }
    }
    return abandoned;
  }

  async withoutWorkflow(cluster: string, id: string, names: string[]): Promise<string[]> {
    const running = await Promise.all(names.map((name) => this.#runsFor(machineId(cluster, name), id)));
    return names.filter((_, index) => !running[index]);
  }

  /** The results of those of `open` that have ended, and whether admission knows of the operation. */
  async reviewOperation(
    cluster: string,
    id: string,
    open: string[],
  ): Promise<{ results: MachineResult[]; terminated: string[]; held: boolean }> {
    const wanted = new Set(open);
    const closed = `WorkflowType = "${WORKFLOWS.machine}" AND ExecutionStatus != "Running" AND ExecutionStatus != "ContinuedAsNew"`;
    const ended =
      wanted.size === 0 ? [] : await this.#list<MachineStatus>(`${ATTRIBUTES.operation} = "${id}" AND ${closed}`);
    const results = new Map<string, MachineResult>();
    const cutShort: string[] = [];
    for (const { workflowId, status } of ended) {
      const name = machineNameIn(workflowId);
      if (!wanted.has(name)) continue;
      if (status && isFinal(status.phase)) results.set(name, { ...status, phase: status.phase, name });
      else cutShort.push(name);
    }
    const lost = await Promise.all(cutShort.map((name) => this.#isLost(machineId(cluster, name), id)));
    const terminated = cutShort.filter((name, index) => lost[index] && !results.has(name));
    return { results: [...results.values()], terminated, held: id in ((await this.board(cluster)) ?? {}) };
  }

  async #standingOf(cluster: string, name: string, id: string): Promise<MachineStanding | undefined> {
    if (!(await this.#runsFor(machineId(cluster, name), id))) return undefined;
    const standing = await this.#askStanding<MachineStanding>(machineId(cluster, name));
    const ended = FINAL_PHASES.some((phase) => phase === standing.report.state);
    return ended || standing.report.operation !== id ? undefined : standing;
  }

  #askStanding<Standing>(workflowId: string): Promise<Standing> {
    const query = () => this.client.workflow.getHandle(workflowId).query<Standing>(INTERNAL.standing);
    return this.#limit(() => this.client.withDeadline(Date.now() + STANDING_PATIENCE, query)).catch((error) => {
      throw new Error(`the workflow ${workflowId} does not answer (${rootMessage(error)})`);
    });
  }

  /** A reset in the Web UI, and an upgrade, terminate one run and start another. */
  async #isLost(workflowId: string, id: string): Promise<boolean> {
    const run = await this.#describe(workflowId);
    return run?.operation !== id || !(run.open || run.execution === 'COMPLETED');
  }

  async #runsFor(workflowId: string, id: string): Promise<boolean> {
    const run = await this.#describe(workflowId);
    return isRunning(run) && run?.operation === id;
  }

  #describe<Status>(workflowId: string): Promise<Run<Status> | undefined> {
    return this.#limit(() => describeRun<Status>(this.client, workflowId));
  }

  #list<Status>(query: string): Promise<Run<Status>[]> {
    return listRuns(this.client, query);
  }
}
