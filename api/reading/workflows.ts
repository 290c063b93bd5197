import { type Client, type WorkflowExecutionInfo, WorkflowNotFoundError } from '@temporalio/client';
import { MINUTE, SECOND } from '../../model/duration.js';
import { Outage, rootMessage } from '../../model/errors.js';
import type { Machine } from '../../model/machine.js';
import { ATTRIBUTES, STATUS_MEMO } from '../../model/protocol.js';

const PATIENCE = 8 * SECOND;

/** One run of a workflow, with the status that it has published. */
export interface Run<Status> {
  workflowId: string;
  runId: string;
  execution: WorkflowExecutionInfo['status']['name'];
  open: boolean;
  startedAt: number;
  endedAt?: number;
  operation?: string;
  status?: Status;
}

function runOf<Status>(info: Omit<WorkflowExecutionInfo, 'raw'>): Run<Status> {
  const open = !info.closeTime || info.status.name === 'CONTINUED_AS_NEW';
  return {
    workflowId: info.workflowId,
    runId: info.runId,
    execution: info.status.name,
    open,
    startedAt: info.startTime.getTime(),
    endedAt: open ? undefined : info.closeTime?.getTime(),
    operation: info.typedSearchAttributes.get({ name: ATTRIBUTES.operation, type: 'KEYWORD' }),
    status: info.memo?.[STATUS_MEMO] as Status | undefined,
  };
}

/** What Temporal can say of workflows with no worker. Every call throws `Outage` where it cannot. */
export class Workflows {
  constructor(
    readonly client: Client,
    private readonly uiUrl?: string,
  ) {}

  /** `undefined` where the workflow is not there, or for a signal, no longer open. */
  async ask<T>(call: () => Promise<T>, patience = PATIENCE): Promise<T | undefined> {
    try {
      return await this.client.withDeadline(Date.now() + patience, call);
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw new Outage(`Temporal is out of reach: ${rootMessage(error)}`);
    }
  }

  /** The latest run, as it is now. */
  describe<Status>(workflowId: string): Promise<Run<Status> | undefined> {
    return this.ask(async () => runOf(await this.client.workflow.getHandle(workflowId).describe()));
  }

  /** The latest matching run of each workflow, by workflow id. It may lag a moment behind. */
  async list<Status>(...conditions: string[]): Promise<Map<string, Run<Status>>> {
    const runs = new Map<string, Run<Status>>();
    // A machine that is parked for a month leaves hundreds of earlier runs. The last is kept until its successor shows.
    const current = `(ExecutionStatus != 'ContinuedAsNew' OR CloseTime > '${new Date(Date.now() - MINUTE).toISOString()}')`;
    const query = [...conditions, current].join(' AND ');
    await this.ask(async () => {
      for await (const info of this.client.workflow.list({ query, pageSize: 1000 })) {
        const run = runOf<Status>(info);
        const other = runs.get(run.workflowId);
        const lead = other ? run.startedAt - other.startedAt : 1;
        if (lead > 0 || (lead === 0 && run.execution !== 'CONTINUED_AS_NEW')) runs.set(run.workflowId, run);
      }
    }, 4 * PATIENCE);
    return runs;
  }

  input<Input>({ workflowId, runId }: Run<unknown>): Promise<Input | undefined> {
    const { namespace, loadedDataConverter } = this.client.options;
    return this.ask(async () => {
      const request = { namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
      const { history } = await this.client.workflowService.getWorkflowExecutionHistory(request);
      let payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
      for (const codec of loadedDataConverter.payloadCodecs) payloads = await codec.decode(payloads);
      return payloads[0] && loadedDataConverter.payloadConverter.fromPayload<Input>(payloads[0]);
    });
  }

  /** The machine that a machine's workflow was started for. */
  async pinnedBy(run: Run<unknown>): Promise<Machine | undefined> {
    return (await this.input<{ machine: Machine }>(run))?.machine;
  }

  result<Result>({ workflowId, runId }: Run<unknown>): Promise<Result | undefined> {
    return this.ask(() => this.client.workflow.getHandle(workflowId, runId).result());
  }

  /** Resolves once a worker has caught up with all that the workflow was sent, as it does before any query. */
  async answers(workflowId: string, patience: number): Promise<boolean> {
    const query = () => this.client.workflow.getHandle(workflowId).query('__temporal_workflow_metadata');
    return (await this.ask(query, patience).catch(() => undefined)) !== undefined;
  }

  /** Without a run id, the Web UI opens the latest run. */
  link(run?: { workflowId: string; runId?: string }): string | undefined {
    if (!this.uiUrl) return undefined;
    const namespace = encodeURIComponent(this.client.options.namespace);
    const list = `${this.uiUrl.replace(/\/$/, '')}/namespaces/${namespace}/workflows`;
    if (!run) return list;
    return `${list}/${encodeURIComponent(run.workflowId)}${run.runId ? `/${run.runId}/user-metadata` : ''}`;
  }
}
