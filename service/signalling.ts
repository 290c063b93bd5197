import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../adapters/cluster.js';
import { readNode } from '../adapters/kubernetes/nodes.js';
import { signOfLife } from '../adapters/life.js';
import type { Run } from '../adapters/temporal/runs.js';
import { INTERNAL } from '../model/admission/messages.js';
import { SECOND } from '../model/basics/duration.js';
import { messageOf, Outage } from '../model/basics/errors.js';
import { pin } from '../model/cluster/node.js';
import { pointsOf } from '../model/gates/points.js';
import { VOUCH } from '../model/machine/reasons.js';
import type { Kind } from '../model/operation/kinds.js';
import { NoSuchMachine } from '../model/operation/plan.js';
import {
  admissionId,
  type Board,
  MACHINE_SIGNALS,
  type MachineStatus,
  machineId,
  OPERATION_SIGNALS,
  operationId,
  type Signed,
} from '../model/operation/protocol.js';
import type { ApproveBody, ForceRemoveBody } from '../model/operation/request.js';
import { addressOf } from '../model/operation/unsealed.js';
import type { OperationView } from '../model/operation/views.js';
import { Conflict } from './errors.js';
import { poll, SETTLING } from './poll.js';
import type { Pinned } from './reading/workflows.js';
import type { Services } from './services.js';
import { startOperation } from './starting.js';

const STARTING = 10 * SECOND;
const LOOKING = 15 * SECOND;

/** False where the workflow has ended. */
async function send(
  services: Services,
  { workflowId: id, operation }: Pick<Run, 'workflowId' | 'operation'>,
  name: string,
  body: object,
  shows: () => Promise<boolean>,
) {
  const { workflows, temporal, shared } = services;
  const signal = async (): Promise<true> => {
    await temporal.workflow.getHandle(id).signal(name, { ...body, to: addressOf(name, operation) });
    return true;
  };
  if (!(await workflows.ask(signal))) return false;
  if (await workflows.answers(id, SETTLING)) await poll(SETTLING, shows).catch(() => {});
  shared.forget();
  return true;
}

/** An approval that would open no gate is refused, so that nobody walks away from a machine that still waits. */
function checkApproval({ gates }: Cluster, { gate }: ApproveBody, kind: Kind | undefined): void {
  const approvals = gates
    .map(({ settings }) => settings)
    .filter((each) => each.approval && (!kind || pointsOf({ ...each, selector: undefined }, kind, {}).length > 0));
  if (approvals.length === 0)
    throw new Conflict('This operation meets no approval gate, so there is nothing to approve.');
  const names = approvals.map(({ name }) => name);
  if (gate === undefined ? names.length > 1 : !names.includes(gate)) {
    throw new Conflict(`Nothing was approved. Name one of the approval gates: ${names.join(', ')}.`);
  }
}

export async function signalOperation(
  services: Services,
  { id, cluster, kind }: OperationView,
  name: keyof typeof OPERATION_SIGNALS,
  body: Signed<ApproveBody>,
): Promise<void> {
  if (name === 'approve') checkApproval(services.cluster(cluster), body, kind);
  const admissionKnows = async (): Promise<boolean> => {
    const notice = (await services.workflows.describe<Board>(admissionId(cluster)))?.status?.[id];
    return (
      !notice || name === 'cancel' || name === 'approve' || notice.halted === (name === 'pause' ? 'paused' : undefined)
    );
  };
  if (
    !(await send(
      services,
      { workflowId: operationId(id), operation: id },
      OPERATION_SIGNALS[name],
      body,
      admissionKnows,
    ))
  ) {
    throw new Conflict(`Operation ${id} has ended, so there is nothing to ${name}.`);
  }
}

/** An operation holds its machines before their workflows start, and starts one out of turn when it is asked to. */
async function openWorkflow(
  services: Services,
  cluster: string,
  name: string,
): Promise<Run<MachineStatus> | undefined> {
  const look = async (): Promise<Run<MachineStatus> | undefined> => {
    const run = await services.workflows.describe<MachineStatus>(machineId(cluster, name));
    return run?.open ? run : undefined;
  };
  const run = await look();
  if (run) return run;
  const shown = await services.machines.find(services.cluster(cluster), name);
  if (!shown) throw new NoSuchMachine(`The cluster ${cluster} has no machine ${name}.`);
  if (shown.phase !== 'queued') return look();
  const operation = services.temporal.workflow.getHandle(operationId(shown.operation ?? ''));
  await services.workflows.ask(() => operation.signal(INTERNAL.wanted, name));
  const started = await poll(STARTING, look);
  if (started) return started;
  throw new Conflict(`Operation ${shown.operation} has not yet started the workflow of ${name}. Try again shortly.`);
}

async function signalRun(services: Services, run: Run, name: string, body: object): Promise<boolean> {
  const { workflowId } = run;
  const isListed = async (): Promise<boolean> => {
    const now = await services.workflows.describe<MachineStatus>(workflowId);
    const listed = await services.workflows.list<MachineStatus>(`RunId = '${now?.runId}'`);
    return isDeepStrictEqual(listed.get(workflowId)?.status, now?.status);
  };
  return send(services, run, name, body, isListed);
}

/** Both resolve with the id of the operation that holds the machine. */
export async function signalMachine(
  services: Services,
  cluster: Cluster,
  name: string,
  signal: 'retry' | 'cancel' | 'approve',
  body: Signed<ApproveBody>,
): Promise<string> {
  const run = await openWorkflow(services, cluster.name, name);
  if (run && signal === 'approve') checkApproval(cluster, body, (await services.workflows.pinnedBy(run))?.kind);
  if (run && (await signalRun(services, run, MACHINE_SIGNALS[signal], body))) return run.operation ?? '';
  throw new Conflict(`No operation holds ${name}, so there is nothing to ${signal}.`);
}

export async function forceRemove(
  services: Services,
  cluster: Cluster,
  name: string,
  body: Signed<ForceRemoveBody>,
): Promise<string> {
  const run = await openWorkflow(services, cluster.name, name);
  if (run?.status?.unfenced && !body.evenIfAlive) {
    throw new Conflict(
      `${name} is being force-removed already, and its power is still on, so this order would change nothing. Cut its power, or ${VOUCH}.`,
    );
  }
  // Another machine may have taken its name since its operation pinned it.
  const pinned = run ? await services.workflows.pinnedBy(run) : await pinNow(cluster, name);
  if (pinned && !body.evenIfAlive) {
    // A workflow looks again before it acts, so failing to look here need not keep the signal from it.
    const sign = await signOfLife(cluster, pinned.machine, {
      signal: AbortSignal.timeout(LOOKING),
      kind: pinned.kind,
    }).catch((error) => {
      if (!run) throw new Outage(`Cannot tell whether ${name} is alive, so nothing was done: ${messageOf(error)}`);
    });
    if (sign) {
      const advice =
        'Power it off first, or set evenIfAlive (--even-if-alive) if you are sure that it writes to no volume.';
      throw new Conflict(`${name} is alive: ${sign}. Nothing was done. ${advice}`);
    }
  }
  if (run) {
    if (await signalRun(services, run, MACHINE_SIGNALS.forceRemove, body)) return run.operation ?? '';
    throw new Conflict(`The workflow of ${name} has just ended. Look at the machine again.`);
  }
  const { caller, ...forceRemove } = body;
  const request = { kind: 'scale-down' as const, machines: [name], reason: body.reason };
  return startOperation(services, cluster.name, { request, caller, forceRemove });
}

async function pinNow(cluster: Cluster, name: string): Promise<Pinned> {
  const node = await readNode(cluster, name);
  if (!node) throw new Conflict(`${name} has left the cluster, so there is nothing to remove.`);
  return { machine: pin(node) };
}
