import { expect, test } from 'vitest';
import { heldByPastEviction } from '../../../model/workloads/refusals.js';

const EVICTED_AT = Date.parse('2026-01-01T00:00:10Z');

const pod = (name, { ready = true, createdAt = EVICTED_AT + 1000 } = {}) => ({
  metadata: { namespace: 'shop', name, creationTimestamp: new Date(createdAt).toISOString() },
  status: { phase: 'Running', conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }] },
});

/** The budget needs two of three, and remembers an eviction of db-0. */
function refusalOf({ healthy = 2, own = pod('db-2'), successor = pod('db-0'), after = 5000 }) {
  const disruptedPods = { 'db-0': new Date(EVICTED_AT).toISOString() };
  const budget = {
    metadata: { namespace: 'shop', name: 'db' },
    status: { currentHealthy: healthy, desiredHealthy: 2, disruptedPods },
  };
  const podNamed = (name) => (name === 'shop/db-0' ? successor : undefined);
  return heldByPastEviction(own, [budget], podNamed, EVICTED_AT + after);
}

test.each([
  ['a Ready pod', {}],
  ['a pod while the controller is a little late to forget', { after: 125_000 }],
  ['a pod that is not Ready, and so costs the budget nothing', { healthy: 1, own: pod('db-2', { ready: false }) }],
])('only a remembered eviction holds %s', (_, how) => {
  expect(refusalOf(how)).toEqual({
    by: 'passing',
    text: expect.stringContaining('takes shop/db-0 for the evicted pod of that name until 2026-01-01T00:02:10.000Z'),
  });
});

test.each([
  ['another pod is missing too', { healthy: 1 }],
  ['the new pod is not Ready', { successor: pod('db-0', { ready: false }) }],
  ['the pod of that name is still the evicted one', { successor: pod('db-0', { createdAt: EVICTED_AT - 1000 }) }],
  ['the controller should have forgotten it by now', { after: 150_000 }],
])('the budget itself is the cause when %s', (_, how) => {
  expect(refusalOf(how)).toBeUndefined();
});
