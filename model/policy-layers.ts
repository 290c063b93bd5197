import type { Policy, PolicyOverrides } from './policy.js';
import { comesBack, type Kind } from './vocabulary.js';

export const DEFAULT_POLICY: Policy = {
  maxParallel: '100%',
  maxFailures: '20%',
  canary: 0,
  timeouts: { unreachable: '5m', drain: '15m', detach: '5m', reschedule: '10m', reset: '15m', rejoin: '15m' },
  loadBalancerDelay: '0s',
  onFailedHardware: 'hold',
  onDrainTimeout: 'hold',
  onDeadKubelet: 'hold',
  onNoRoom: 'refuse',
  allowDataLoss: false,
  allowUnproven: false,
  ignoredEvents: ['FailedScheduling'],
  grace: '0s',
  maxGrace: '7d',
  suspend: [],
};

/** Key by key, in `timeouts` too. A list replaces the one below it, so `[]` stays `[]`. */
export function override(policy: Policy, overrides: PolicyOverrides = {}): Policy {
  return { ...policy, ...overrides, timeouts: { ...policy.timeouts, ...overrides.timeouts } };
}

export function resolvePolicy(kind: Kind, cluster?: PolicyOverrides, request?: PolicyOverrides): Policy {
  const defaults = comesBack(kind) ? { ...DEFAULT_POLICY, maxParallel: '10%' } : DEFAULT_POLICY;
  const policy = override(defaults, cluster);
  // The cluster's pace protects its workloads, and a cluster that is being deleted has none to protect.
  const unpaced = kind === 'delete-cluster' && { maxParallel: '100%', maxFailures: '100%', canary: 0, suspend: [] };
  return override({ ...policy, ...unpaced }, request);
}
