import { proxyActivities } from '@temporalio/workflow';
import type { Forgetting } from '../activities/forget.js';

const { forgetRecord } = proxyActivities<Forgetting>({ startToCloseTimeout: '10s', retry: { maximumAttempts: 3 } });

export interface ForgetInput {
  cluster: string;
  systemUuid: string;
  /** These two are here for whoever reads the history. */
  name: string;
  caller?: string;
}

export async function forget({ cluster, systemUuid }: ForgetInput): Promise<void> {
  await forgetRecord(cluster, systemUuid);
}
