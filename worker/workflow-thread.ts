import { createRequire } from 'node:module';
import { Worker as Thread } from 'node:worker_threads';
import { Worker } from '@temporalio/worker';
import { ThreadedVMWorkflowCreator, WorkerThreadClient } from '@temporalio/worker/lib/workflow/threaded-vm';

const { resolve } = createRequire(import.meta.url);
const inSdk = (name: string): string => JSON.stringify(resolve(`@temporalio/worker/lib/workflow/${name}`));

const THREAD = `
  require(${inSdk('vm-shared')}).globalHandlers.setPromiseHook = () => {};
  require(${inSdk('workflow-worker-thread')});`;

/** A quarter of V8's default. The thread makes little garbage. */
const LIMITS = { maxYoungGenerationSizeMb: 12 };

/**
 * Runs workflows in the SDK's own thread, less two things that it has no option for:
 * - A limit of 5 s on the wall clock, after which Node aborts the process. A host that is paused or swapping would set
 *   that off, and Node starts a thread to time each call, which costs more than the workflow's own code.
 * - A stack trace for every promise, which is a third of the thread's work. It serves only the Web UI's Call Stack
 *   tab. Errors keep their stacks.
 */
export class LeanWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[workflowBundle, { activities }, logger]: Parameters<typeof Worker.createWorkflowCreator>
  ) {
    const thread = new WorkerThreadClient(new Thread(THREAD, { eval: true, resourceLimits: LIMITS }), logger);
    await thread.send({
      type: 'init',
      workflowBundle,
      isolateExecutionTimeoutMs: undefined as never,
      reuseV8Context: true,
      registeredActivityNames: new Set(activities.keys()),
      hasPatchActivationCallback: false,
    });
    return new ThreadedVMWorkflowCreator([thread]);
  }
}
