import type { Cluster } from '../../adapters/cluster.js';
import { Refusal } from '../../model/basics/errors.js';
import type { JanitorReport } from '../../model/janitor/report.js';
import { resolvePolicy } from '../../model/operation/policy-layers.js';
import type { Inventory } from '../admission/inventory.js';
import { sourcesOf } from './sources.js';
import { sweep } from './sweep.js';

/** The worker's own config decides what may go, so a Schedule that somebody has edited cannot widen it. */
export async function sweepCluster(
  cluster: Cluster,
  inventory: Inventory,
  signal: AbortSignal,
): Promise<JanitorReport> {
  const { janitor, policy } = cluster.rules;
  if (!janitor) throw new Refusal(`this worker's config has no janitor for ${cluster.name}`);
  const { grace, maxGrace } = resolvePolicy('scale-down', policy);
  const report = await sweep(sourcesOf(cluster, inventory, signal), { ...janitor, grace, maxGrace });
  const { counts, items, troubles } = report;
  const level = counts.failed || troubles.length > 0 ? 'warn' : items.length > 0 ? 'info' : 'debug';
  cluster.log[level]({ counts, items, troubles }, 'the janitor has swept');
  return report;
}
