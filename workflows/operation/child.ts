import {
  ChildWorkflowCancellationType,
  type ChildWorkflowHandle,
  ParentClosePolicy,
  startChild,
} from '@temporalio/workflow';
import { checkpointOf, drainsAtOnce, publishedStatus } from '../../model/machine/checkpoint.js';
import { describeOperation } from '../../model/machine/reasons.js';
import type { Outset } from '../../model/operation/launch.js';
import { type Member, machineId, type Operation, STATUS_MEMO, WORKFLOWS } from '../../model/operation/protocol.js';
import { machineAttributes } from '../attributes.js';
import type { machine } from '../machine/machine.js';
import { plain } from '../markdown.js';

/** Rejects while the machine has a workflow already. */
export function startMachine(
  { abilitiesOf, ...common }: Operation,
  member: Member,
  outset: Outset,
): Promise<ChildWorkflowHandle<typeof machine>> {
  const operation = { ...common, abilities: abilitiesOf?.[member.driver ?? ''] ?? common.abilities };
  const drainsSince = drainsAtOnce(operation, outset.grant) ? Date.now() : undefined;
  const input = { operation, machine: member, ...outset, drainsSince };
  const status = publishedStatus(checkpointOf(input));
  return startChild<typeof machine>(WORKFLOWS.machine, {
    workflowId: machineId(operation.cluster, member.name),
    args: [input],
    parentClosePolicy: ParentClosePolicy.ABANDON,
    cancellationType: ChildWorkflowCancellationType.ABANDON,
    staticSummary: plain(`${operation.forceRemove ? 'force-remove' : operation.kind} ${member.name}`),
    staticDetails: plain(
      `Address ${member.address}, system UUID ${member.systemUuid}, in ${describeOperation(operation)}`,
    ),
    memo: { [STATUS_MEMO]: status },
    typedSearchAttributes: machineAttributes(operation, status.phase),
  });
}
