import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../../adapters/cluster.js';

const SAMPLE_MS = 500;
const BUSY = 0.6;

/**
 * Whether this worker's event loop is short of time. Waiting for a core that others hold counts too. A worker that waits
 * for a slow API server looks idle, so calls that have yet to be sent count as well.
 */
export async function isBusy({ kube }: Pick<Cluster, 'kube'>): Promise<boolean> {
  const before = performance.eventLoopUtilization();
  await sleep(SAMPLE_MS);
  return performance.eventLoopUtilization(before).utilization > BUSY || kube.backlog > 0;
}
