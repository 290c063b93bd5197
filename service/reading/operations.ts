import { LRUCache } from 'lru-cache';
import type { Cluster } from '../../adapters/cluster.js';
import { listRuns, type Run } from '../../adapters/temporal/runs.js';
import { SECOND } from '../../model/basics/duration.js';
import { NEVER_STARTED, queuedStatus } from '../../model/machine/results.js';
import { countPhases, stateOf, whyQueued } from '../../model/operation/progress.js';
import {
  ATTRIBUTES,
  admissionId,
  type Board,
  type MachineStatus,
  machineId,
  type Notice,
  type OperationInput,
  type OperationResult,
  type OperationStatus,
  operationId,
  WORKFLOWS,
} from '../../model/operation/protocol.js';
import { MOST_MACHINES } from '../../model/operation/request.js';
import type { OperationFilter, OperationList, OperationSummary, OperationView } from '../../model/operation/views.js';
import { isFinal, isParked } from '../../model/operation/vocabulary.js';
import { within } from '../poll.js';
import { entering, iso, showNotes, showProgress, statusOf } from './progress.js';
import type { SharedReads } from './shared.js';
import type { Workflows } from './workflows.js';

type OperationRun = Run<OperationStatus>;
type Named = MachineStatus & { name: string };

/** Above this many machines, a read from a busy Temporal takes seconds. */
const LARGE = 250;

const summarize = ({ machines, warnings, notes, etcdSnapshot, ...summary }: OperationView): OperationSummary => summary;
const positionOf = ({ startedAt, id }: OperationStatus): string => `${String(startedAt).padStart(15, '0')}-${id}`;

/** Reads operations from what Temporal has stored, so it needs no worker. */
export class Operations {
  /** All three are by run id, and hold what can no longer change. */
  readonly #inputs = new LRUCache<string, OperationInput>({
    maxSize: 4 * MOST_MACHINES,
    sizeCalculation: ({ operation }) => operation.size + 10,
  });
  readonly #completed = new LRUCache<string, OperationView>({
    maxSize: 4 * MOST_MACHINES,
    sizeCalculation: ({ size }) => size + 10,
  });
  readonly #clusters: string[];
  readonly #summaries = new LRUCache<string, OperationSummary>({ max: 10_000 });

  constructor(
    private readonly workflows: Workflows,
    private readonly shared: SharedReads,
    private readonly reachable: Map<string, Cluster>,
  ) {
    this.#clusters = [...reachable.keys()];
  }

  find(id: string): Promise<OperationView | undefined> {
    const read = async (): Promise<OperationView | undefined> => {
      const run = await this.workflows.describe<OperationStatus>(operationId(id));
      if (!run) return undefined;
      const view = await (run.execution === 'COMPLETED' ? this.#readCompleted(run) : this.#readUnfinished(run));
      return view && this.#clusters.includes(view.cluster) ? view : undefined;
    };
    // Clients stop following at any other state, so none may outlive a signal that came by another way.
    return this.shared.read(`operation ${id}`, read, (view) => view?.state === 'running' && view.size > LARGE);
  }

  board(cluster: string): Promise<Board> {
    return this.shared.read(`board ${cluster}`, async () => {
      const run = await this.workflows.describe<Board>(admissionId(cluster));
      return (run?.open && run.status) || {};
    });
  }

  /** Those whose ids begin so. */
  async idsLike(prefix: string): Promise<string[]> {
    return (await this.#all()).flatMap(({ operation }) => (operation?.startsWith(prefix) ? operation : []));
  }

  async #idsWith(machine: string, clusters: string[]): Promise<Set<string | undefined>> {
    const ids = clusters.map((cluster) => `'${machineId(cluster, machine)}'`);
    const list = () => listRuns(this.workflows.client, `WorkflowId IN (${ids})`);
    return new Set((await this.workflows.ask(list))?.map(({ operation }) => operation));
  }

  async list({ cluster, kind, state, machine, limit, after }: OperationFilter): Promise<OperationList> {
    const ids = machine && (await this.#idsWith(machine, cluster ? [cluster] : this.#clusters));
    const wantsOpen = state !== undefined && state !== 'succeeded' && state !== 'cancelled';
    const candidates = (await this.#all())
      .flatMap(({ status, ...run }) => (status ? [{ ...run, status, position: positionOf(status) }] : []))
      .filter(({ status }) => (cluster ?? status.cluster) === status.cluster)
      .filter(({ status }) => (kind === 'force-remove' ? status.forced : (kind ?? status.kind) === status.kind))
      .filter(({ status, open }) => !ids || ids.has(status.id) || open)
      .filter(({ position, execution }) => (!after || position < after) && !(wantsOpen && execution === 'COMPLETED'))
      .sort((a, b) => (a.position < b.position ? 1 : -1));

    const operations: OperationSummary[] = [];
    for (const [at, { runId, status, position }] of candidates.entries()) {
      const listed = !ids || ids.has(status.id);
      const known = listed ? this.#summaries.get(runId) : undefined;
      const view = known ? undefined : await this.find(status.id);
      const summary = known ?? (view && summarize(view));
      // Its operation may have yet to start the machine's workflow.
      const fits = listed || view?.machines.some(({ name }) => name === machine);
      if (summary && fits && (state ?? summary.state) === summary.state) operations.push(summary);
      if (operations.length === limit) return { operations, next: at + 1 < candidates.length ? position : undefined };
    }
    return { operations };
  }

  #all(): Promise<OperationRun[]> {
    return this.shared.read('operations', async () => {
      const runs = await this.workflows.list<OperationStatus>(
        `WorkflowType = '${WORKFLOWS.operation}'`,
        `${ATTRIBUTES.cluster} IN (${this.#clusters.map((name) => `'${name}'`)})`,
      );
      // The listing lags, and admission already knows of an operation that has only just started.
      const boards = await Promise.all(this.#clusters.map((cluster) => this.board(cluster)));
      for (const id of boards.flatMap(Object.keys).map(operationId)) {
        const run = runs.get(id)?.status ? undefined : await this.workflows.describe<OperationStatus>(id);
        if (run) runs.set(id, run);
      }
      return [...runs.values()];
    });
  }

  async #readCompleted(run: OperationRun): Promise<OperationView | undefined> {
    const known = this.#completed.get(run.runId);
    if (known) return known;
    const result = await this.workflows.result<OperationResult>(run);
    if (!result) return undefined;
    const view = this.#show(run, result.status, result.results);
    this.#completed.set(run.runId, view);
    this.#summaries.set(run.runId, summarize(view));
    return view;
  }

  async #readUnfinished(run: OperationRun): Promise<OperationView | undefined> {
    const input = this.#inputs.get(run.runId) ?? (await this.workflows.input<OperationInput>(run));
    if (!input) return undefined;
    this.#inputs.set(run.runId, input);
    const status = run.status ?? input.status;
    const { id, cluster, startedAt } = status;
    const [board, runs] = await Promise.all([
      this.board(cluster),
      this.workflows.list<MachineStatus>(`${ATTRIBUTES.operation} = '${id}'`, `WorkflowType = '${WORKFLOWS.machine}'`),
    ]);
    const notice = board[id];
    const listing = notice?.byLabel && this.reachable.get(cluster)?.cache.nodes.ready();
    const nodes = listing && (await within(SECOND, listing, 'no Nodes').catch(() => undefined));
    const controlPlane = new Set(input.unstarted.filter((member) => member.controlPlane).map(({ name }) => name));
    const ended = `The operation's workflow ended as ${run.execution.toLowerCase()}`;
    const unstarted =
      run.endedAt === undefined
        ? queuedStatus(startedAt)
        : entering('cancelled', `${ended}, and this machine has no workflow`, run.endedAt);

    // Their results are in no run's input yet.
    const dropped =
      status.cancelledAt === undefined ? undefined : entering('cancelled', NEVER_STARTED, status.cancelledAt);
    const started = new Set(input.open);

    const others = [...input.unstarted.map(({ name }) => name), ...input.open].map((name): Named => {
      const own = runs.get(machineId(cluster, name));
      const machine = { ...(own ? statusOf(own) : (!started.has(name) && dropped) || unstarted), name };
      const labels = nodes?.get(name)?.metadata.labels;
      const [, , local] = notice?.byLabel?.find(([label, value]) => labels && (labels[label] ?? '') === value) ?? [];
      const queue =
        (controlPlane.has(name) ? notice?.controlPlane : undefined) ??
        local ??
        notice?.workers ??
        (notice && whyQueued(notice));
      return machine.phase === 'queued' && queue ? { ...machine, reason: queue } : machine;
    });
    const view = this.#show(run, status, [...input.results, ...others], notice);
    return run.open ? view : { ...view, reason: view.reason ?? ended };
  }

  #show(run: OperationRun, status: OperationStatus, machines: Named[], notice?: Notice): OperationView {
    const phases = machines.map(({ phase }) => phase);
    const cancelled = status.cancelled || run.execution === 'CANCELLED';
    const state = stateOf({ phases, closed: !run.open, cancelled, notice });
    const cancelling = (cancelled && state === 'running') || undefined;
    const isStill =
      phases.includes('queued') && phases.every((phase) => phase === 'queued' || isFinal(phase) || isParked(phase));
    return {
      id: status.id,
      cluster: status.cluster,
      kind: status.kind,
      ...status.target,
      state,
      cancelling,
      reason:
        notice?.reason ?? (cancelling ? 'It is being cancelled' : notice && isStill ? whyQueued(notice) : undefined),
      halted: notice?.halted,
      size: status.size,
      counts: countPhases(phases),
      startedAt: iso(status.startedAt),
      endedAt: run.endedAt === undefined ? undefined : iso(run.endedAt),
      caller: status.caller,
      policy: status.overrides,
      trigger: status.trigger,
      forced: status.forced,
      requestReason: status.reason,
      temporalUrl: this.workflows.link(run),
      warnings: status.warnings,
      etcdSnapshot: machines.find(({ etcdSnapshot }) => etcdSnapshot)?.etcdSnapshot,
      notes: showNotes(status.notes),
      machines: machines
        .map((machine) => ({ name: machine.name, ...showProgress(machine) }))
        .sort((a, b) => (a.name < b.name ? -1 : 1)),
    };
  }
}
