import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** An eviction or a delete that reached the API server from anyone but the cluster itself. */
export interface PodCall {
  at: number;
  verb: 'evict' | 'delete';
  /** `namespace/name` */
  pod: string;
  /** The HTTP status of the answer. */
  code: number;
  dryRun: boolean;
  /** The pod's UID, if the call made it a precondition. */
  uid?: string;
  gracePeriodSeconds?: number;
}

interface DeleteOptions {
  dryRun?: string[];
  gracePeriodSeconds?: number;
  preconditions?: { uid?: string };
}

interface AuditEvent {
  requestURI: string;
  requestReceivedTimestamp: string;
  objectRef: { namespace: string; name: string; subresource?: string };
  responseStatus: { code: number };
  requestObject?: DeleteOptions & { deleteOptions?: DeleteOptions };
}

const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['simulator', 'controllers'] },
    { level: 'Request', verbs: ['create'], resources: [{ resources: ['pods/eviction'] }] },
    { level: 'Request', verbs: ['delete'], resources: [{ resources: ['pods'] }] },
  ],
};

export function auditFlags(dir: string): string[] {
  const policy = join(dir, 'audit-policy.json');
  writeFileSync(policy, JSON.stringify(POLICY));
  return [`--audit-policy-file=${policy}`, `--audit-log-path=${join(dir, 'audit.log')}`];
}

export function readPodCalls(dir: string): PodCall[] {
  // What follows the last newline is still being written.
  const lines = readFileSync(join(dir, 'audit.log'), 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => {
    const { objectRef, requestObject, ...event }: AuditEvent = JSON.parse(line);
    const options = requestObject?.deleteOptions ?? requestObject;
    return {
      at: Date.parse(event.requestReceivedTimestamp),
      verb: objectRef.subresource ? 'evict' : 'delete',
      pod: `${objectRef.namespace}/${objectRef.name}`,
      code: event.responseStatus.code,
      dryRun: Boolean(options?.dryRun?.length) || event.requestURI.includes('dryRun='),
      uid: options?.preconditions?.uid,
      gracePeriodSeconds: options?.gracePeriodSeconds,
    };
  });
}
