import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  ChildWorkflowCancellationType,
  log,
  ParentClosePolicy,
  startChild,
  WorkflowIdReusePolicy,
} from '@temporalio/workflow';
import { type Ledger, openAccount } from '../../model/admission/ledger.js';
import { messageOf } from '../../model/basics/errors.js';
import { counted } from '../../model/basics/finding.js';
import { describeSkip } from '../../model/machine/orders.js';
import { auditOf, describePolicy } from '../../model/operation/audit.js';
import {
  type AdmitReply,
  type AdmitRequest,
  type Hold,
  type Operation,
  type OperationStatus,
  operationId,
  STATUS_MEMO,
  WORKFLOWS,
} from '../../model/operation/protocol.js';
import { CLUSTER, OPERATION } from '../attributes.js';
import { plain } from '../markdown.js';
import type { operation as operationWorkflow } from '../operation/operation.js';
import { once, tried } from '../proxies.js';

/** From this many machines on, starting them with their grants is quicker than starting them at once. */
const WORTH_WAITING = 4;

const TOO_LATE: AdmitReply = {
  outcome: 'unavailable',
  detail: 'The request was not planned in time. Nothing was started.',
};

export function holdsIn({ entries, accounts }: Ledger): Hold[] {
  return [...entries.values()].flatMap(({ name, operation, state, started, committed, forced }) => {
    const { kind, remedy, cancelled } = accounts.get(operation) ?? {};
    return kind
      ? [
          {
            name,
            operation,
            kind,
            state,
            started,
            committed,
            trigger: remedy?.trigger,
            rung: remedy?.rung,
            overruled: cancelled || forced,
          },
        ]
      : [];
  });
}

/** Plans a request and starts its operation. Calls never overlap, so two requests cannot both pass the plan. */
export async function admit(cluster: string, ledger: Ledger, request: AdmitRequest): Promise<AdmitReply> {
  const { id, caller, fingerprint, notAfter, remedy } = request;
  if (ledger.accounts.has(id)) return { outcome: 'exists' };
  if (Date.now() >= notAfter) return TOO_LATE;

  const plannedAt = Date.now();
  const planning = once('Plan the operation', { scheduleToCloseTimeout: Math.ceil(notAfter - Date.now()) });
  const planned = await tried(planning.planAdmission(cluster, request, holdsIn(ledger)));
  if ('trouble' in planned)
    return Date.now() >= notAfter ? TOO_LATE : { outcome: 'unavailable', detail: planned.trouble };
  if ('outcome' in planned.value) return planned.value;
  if (Date.now() >= notAfter) return TOO_LATE;

  const { kind, members, warnings, policy, abilities, abilitiesOf } = planned.value;
  const { version, script, policy: overrides } = request.request;
  const target = (version ?? script) === undefined ? undefined : { version, script };
  const reason = request.request.reason ?? request.forceRemove?.reason;
  const common = { id, cluster, kind, size: members.length, startedAt: Date.now(), caller, reason, overrides, target };
  const forceRemove = request.forceRemove && { ...request.forceRemove, caller };
  const operation: Operation = { ...common, policy, abilities, abilitiesOf, forceRemove, remedy };
  const status: OperationStatus = {
    ...common,
    trigger: remedy?.trigger,
    forced: forceRemove && true,
    fingerprint,
    warnings,
    paused: false,
    cancelled: false,
    notes: [],
  };
  if (policy.skipGates?.length) {
    status.notes.push({ at: Date.now(), text: describeSkip(policy.skipGates, caller ?? 'an operator') });
  }
  // A trigger lets go of a machine that has recovered by signalling its workflow.
  const awaitsGrants = members.length >= WORTH_WAITING && policy.suspend.length === 0 && !remedy;

  try {
    await startChild<typeof operationWorkflow>(WORKFLOWS.operation, {
      workflowId: operationId(id),
      workflowIdReusePolicy: WorkflowIdReusePolicy.REJECT_DUPLICATE,
      parentClosePolicy: ParentClosePolicy.ABANDON,
      cancellationType: ChildWorkflowCancellationType.ABANDON,
      args: [{ operation, status, unstarted: members, open: [], results: [], awaitsGrants }],
      staticSummary: plain(
        `${forceRemove ? 'force-remove' : kind} of ${counted(members.length, 'machine')} in ${cluster}`,
      ),
      staticDetails: plain(
        `Started by ${caller ?? 'an operator'}${overrides ? ` with ${describePolicy(overrides)}` : ''}${reason ? `: ${reason}` : ''}`,
      ),
      memo: { [STATUS_MEMO]: status },
      typedSearchAttributes: [
        { key: CLUSTER, value: cluster },
        { key: OPERATION, value: id },
      ],
    });
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return { outcome: 'exists' };
    return { outcome: 'unavailable', detail: `Temporal did not start the operation: ${messageOf(error)}` };
  }
  log.info('operation started', {
    operation: id,
    cluster,
    kind,
    machines: members.length,
    reason,
    ...auditOf(operation),
  });
  Object.assign(openAccount(ledger, operation, members), { awaitsGrants, plannedAt });
  return { outcome: 'started' };
}
