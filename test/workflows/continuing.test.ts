import { expect } from 'vitest';
import { admissionId, operationId, STATUS_MEMO } from '../../model/operation/protocol.js';
import { triggersId } from '../../model/triggers/protocol.js';
import { until } from '../../sandbox/until.js';
import { testWith } from '../support/fakes/scenario.js';
import { SICK, setSick, untilTrigger } from '../support/triggers.js';

const test = testWith({ 'limit.historyCount.suggestContinueAsNew': 20 });

const runIdOf = async (handle) => (await handle.describe()).runId;

test('an operation keeps its notes, and a queued machine its reason, in the next run', async ({ startScenario }) => {
  const { slipway, temporal } = await startScenario({ machines: ['a'], cluster: { budgets: [{ maxUnavailable: 0 }] } });
  const operation = await slipway.scaleDown(['a']);
  await operation.pause({ reason: 'lunch' });
  await operation.resume();
  await operation.untilState('needs-attention');

  for (const id of [admissionId(slipway.cluster), operationId(operation.id)]) {
    const handle = temporal.workflow.getHandle(id);
    const before = await runIdOf(handle);
    await until(`${id} to continue as new`, async () => (await runIdOf(handle)) !== before, 90_000);
  }

  expect(await operation.read()).toMatchObject({
    state: 'needs-attention',
    notes: [{ text: expect.stringContaining('lunch') }, { text: expect.stringContaining('Resumed') }],
    machines: [{ reason: expect.stringContaining('allows 0') }],
  });
}, 240_000);

test("the triggers' next run begins with their last report", async ({ startScenario }) => {
  const triggers = [{ ...SICK, when: { ...SICK.when, for: '1h' } }];
  const { sandbox, slipway, temporal } = await startScenario({ machines: ['w1', 'w2', 'w3', 'w4'], triggers });
  for (const { name } of sandbox.machines) {
    await setSick(sandbox, name);
    await untilTrigger(slipway, name, 'waiting');
  }
  const start = await until('their next run', async () => {
    const { events } = await temporal.workflow.getHandle(triggersId(slipway.cluster)).fetchHistory();
    const attributes = events[0].workflowExecutionStartedEventAttributes;
    return attributes.continuedExecutionRunId && attributes;
  });
  expect(String(start.memo?.fields[STATUS_MEMO]?.data)).toContain('"w1"');
});
