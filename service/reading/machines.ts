import type { Cluster } from '../../adapters/cluster.js';
import type { Run } from '../../adapters/temporal/runs.js';
import { SECOND } from '../../model/basics/duration.js';
import { messageOf, Outage } from '../../model/basics/errors.js';
import { remember } from '../../model/basics/maps.js';
import { isQuarantined } from '../../model/cluster/marks.js';
import { isReady, pin, systemUuidOf, zoneIn } from '../../model/cluster/node.js';
import type { Node } from '../../model/cluster/objects.js';
import { selectedBy } from '../../model/cluster/selector.js';
import { WORKERS_BUSY } from '../../model/machine/reasons.js';
import type { MachineRecord } from '../../model/machine/record.js';
import { NEVER_STARTED } from '../../model/machine/results.js';
import {
  ATTRIBUTES,
  type Hold,
  type MachineStatus,
  machineId,
  machineNameIn,
  WORKFLOWS,
} from '../../model/operation/protocol.js';
import type { MachineFilter, MachineList, MachineProgress, MachineView } from '../../model/operation/views.js';
import { isFinal } from '../../model/operation/vocabulary.js';
import { within } from '../poll.js';
import { EndedRuns } from './ended.js';
import type { Operations } from './operations.js';
import { showProgress, statusOf } from './progress.js';
import type { SharedReads } from './shared.js';
import type { Workflows } from './workflows.js';

const KUBERNETES_PATIENCE = 5 * SECOND;

type Work = MachineProgress & { operation: string; temporalUrl?: string; ended?: boolean; of?: string };

/** What Kubernetes knows of one machine: its Node, its record or both. */
interface Known {
  name: string;
  node?: Node;
  record?: MachineRecord;
}

/** What became of an earlier machine of this name says nothing of this one. */
function isAbout({ phase, of, since, ended }: Work, { node, record }: Known): boolean {
  if (!isFinal(phase)) return true;
  const uuid = node ? systemUuidOf(node) : record?.machine.systemUuid;
  const isNewer = Date.parse(String(node?.metadata.creationTimestamp)) > Date.parse(since);
  return uuid === undefined ? !ended : (of ?? uuid) === uuid && !isNewer;
}

function show(known: Known, given?: Work): MachineView {
  const { name, node, record } = known;
  const { of: _, ...work } = (given && isAbout(given, known) && given) || ({} as Partial<Work>);
  if (work.phase && isFinal(work.phase) && node && !isReady(node))
    work.reason = `It is down: its Node is not Ready. Before that: ${work.reason}`;
  if (node && isQuarantined(node) && (!work.phase || isFinal(work.phase)))
    work.reason = `It has come back unwiped. Run slipway join ${name}, or uncordon it as it is`;
  const machine = node ? pin(node) : record?.machine;
  const labels = (node ? node.metadata.labels : record?.labels) ?? {};
  const gone = !node && record && record.state !== 'resetting';
  return {
    name,
    state: node ? 'member' : record?.state,
    ready: node && isReady(node),
    cordoned: node && Boolean(node.spec?.unschedulable),
    controlPlane: machine && Boolean(machine.controlPlane),
    zone: zoneIn(labels),
    labels,
    systemUuid: machine?.systemUuid,
    address: machine?.address,
    record: record && { state: record.state, at: record.at, operation: record.operation, fenced: record.fenced },
    ...(gone && {
      operation: record.operation,
      phase: record.state === 'force-removed' ? 'force-removed' : 'done',
      since: record.at,
    }),
    ...work,
  };
}

/** Joins Nodes, machine records and workflows. */
export class Machines {
  readonly #ended = new Map<string, EndedRuns>();

  constructor(
    private readonly workflows: Workflows,
    private readonly operations: Operations,
    private readonly shared: SharedReads,
  ) {}

  async list(cluster: Cluster, { selector, phase, state }: MachineFilter): Promise<MachineList> {
    const [underWay, known] = await Promise.all([this.#underWay(cluster.name), this.#known(cluster).catch(messageOf)]);
    const warning = typeof known === 'string' ? known : undefined;
    if (warning && ([...underWay.values()].every(({ ended }) => ended) || selector || state)) throw new Outage(warning);

    const work = new Map(underWay);
    const take = (name: string): Work | undefined => {
      const taken = work.get(name);
      work.delete(name);
      return taken;
    };
    const views = (typeof known === 'string' ? [] : known).map((machine) => show(machine, take(machine.name)));
    for (const [name, left] of work) if (!left.ended) views.push(show({ name }, left));

    const selects = selectedBy(selector);
    const machines = views
      .filter((view) => (!phase || view.phase === phase) && (!state || view.state === state))
      .filter(({ labels }) => selects(labels))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    return { machines, warning };
  }

  /** As in the list, and a moment fresher. */
  async find(cluster: Cluster, name: string): Promise<MachineView | undefined> {
    const run = await this.workflows.describe<MachineStatus>(machineId(cluster.name, name));
    const own = run && this.#workOf(run);
    if (run) this.#endedIn(cluster.name).note(run);
    const moving = run?.open && own?.phase !== 'queued';
    const shown = moving ? undefined : (await this.#underWay(cluster.name)).get(name);
    const isSame = shown?.operation === own?.operation;
    // Its latest operation may have no workflow for it, yet or at all.
    const isLater = shown && !isSame && !shown.ended && Date.parse(shown.since) >= (run?.startedAt ?? 0);
    const waits = shown && (isLater || (shown.phase === 'queued' && run?.open));
    const ended = (own && !run?.open && (!isSame || shown?.ended)) || undefined;
    const work = waits ? { ...shown, temporalUrl: run?.open ? own?.temporalUrl : undefined } : own && { ...own, ended };

    const known = await this.#known(cluster).catch((error) => (work ? [] : Promise.reject(error)));
    const machine = known.find((candidate) => candidate.name === name);
    return machine ? show(machine, work) : work && show({ name }, { ...work, ended: undefined });
  }

  #endedIn(cluster: string): EndedRuns {
    return remember(this.#ended, cluster, () => new EndedRuns(this.workflows, cluster));
  }

  /** The machines that operations hold, as far as Temporal can tell without asking admission. */
  async holds(cluster: string): Promise<Hold[]> {
    const held = [...(await this.#underWay(cluster))].filter(([, { phase }]) => !isFinal(phase));
    return Promise.all(
      held.map(async ([name, { operation }]) => {
        const kind = (await this.operations.find(operation))?.kind ?? 'scale-down';
        return { name, operation, kind };
      }),
    );
  }

  /** Nodes first, then the records of machines that have none, the newest first. */
  #known({ name, cache, records }: Cluster): Promise<Known[]> {
    const complaint = `Kubernetes of ${name} has not answered in ${KUBERNETES_PATIENCE / SECOND}s`;
    return this.shared.read(`known ${name}`, async () => {
      const [nodes, kept] = await within(
        KUBERNETES_PATIENCE,
        Promise.all([cache.nodes.ready(), records.list()]),
        complaint,
      );
      const byUuid = new Map(kept.map((record) => [record.machine.systemUuid, record]));
      const gone = kept.filter(({ machine }) => nodes.by('uuid', machine.systemUuid).length === 0);
      return [
        ...nodes.all().map((node) => ({ name: node.metadata.name, node, record: byUuid.get(systemUuidOf(node)) })),
        ...gone.sort((a, b) => b.at.localeCompare(a.at)).map((record) => ({ name: record.machine.name, record })),
      ];
    });
  }

  /** By name, what each machine's latest operation has done with it. */
  #underWay(cluster: string): Promise<Map<string, Work>> {
    return this.shared.read(`under way ${cluster}`, async () => {
      const ids = Object.keys(await this.operations.board(cluster));
      const [ended, views, strays] = await Promise.all([
        this.#endedIn(cluster).read(ids),
        Promise.all(ids.map((id) => this.operations.find(id))),
        this.workflows.list<MachineStatus>(
          `${ATTRIBUTES.cluster} = '${cluster}'`,
          `WorkflowType = '${WORKFLOWS.machine}'`,
          `ExecutionStatus = 'Running'`,
          ...ids.map((id) => `${ATTRIBUTES.operation} != '${id}'`),
        ),
      ]);
      const work = new Map<string, Work>();
      const oldestFirst = views
        .filter((view) => view !== undefined)
        .sort((a, b) => a.startedAt.localeCompare(b.startedAt));
      for (const { id, machines } of oldestFirst) {
        for (const { name, ...progress } of machines) {
          const hasPage = ![WORKERS_BUSY, NEVER_STARTED].includes(progress.reason);
          const temporalUrl = hasPage ? this.workflows.link({ workflowId: machineId(cluster, name) }) : undefined;
          work.set(name, { ...progress, operation: id, temporalUrl });
        }
      }
      for (const [name, run] of ended) {
        const open = work.get(name);
        const isLater = !open || (isFinal(open.phase) && run.startedAt > Date.parse(open.since));
        if (isLater) work.set(name, { ...this.#workOf(run), ended: true });
      }
      for (const run of strays.values()) work.set(machineNameIn(run.workflowId), this.#workOf(run));
      return work;
    });
  }

  #workOf(run: Run<MachineStatus>): Work {
    return {
      ...showProgress(statusOf(run)),
      of: run.status?.systemUuid,
      operation: run.operation ?? '',
      temporalUrl: this.workflows.link(run),
    };
  }
}
