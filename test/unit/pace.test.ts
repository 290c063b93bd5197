import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { check } from '../../activities/machine/checking.js';
import { Pace } from '../../activities/machine/pace.js';
import { MET, waiting } from '../../model/machine/verdict.js';

vi.mock('node:timers/promises', () => ({ setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)) }));
beforeEach(() => void vi.useFakeTimers({ now: 0, loopLimit: 100_000 }));
afterEach(() => void vi.useRealTimers());

/** Resets machines at one moment. Gives how late each was seen to be back, and how often it was looked at. */
async function boot(bootMs: number[], { registersEarlyMs = -Infinity, signal = new AbortController().signal } = {}) {
  const pace = new Pace(() => bootMs.length);
  const operation = { id: 'one', policy: { timeouts: { reset: '10m' } } };
  const request = {
    ...{ operation, known: { phase: 'resetting', reason: '', forMs: 0 } },
    ...{ watch: { clock: 'step', spentMs: {} }, pausedMs: 0, patienceMs: 300_000 },
  };
  const seen = bootMs.map(async (ms) => {
    let looks = 0;
    const node = () => ({ status: { nodeInfo: { bootID: Date.now() >= ms - registersEarlyMs ? 'new' : 'old' } } });
    const cluster = { cache: { nodes: { by: () => [node()] } } };
    const context = { operation, machine: {}, notes: [], cluster, signal };
    const step = async () => (++looks && Date.now() >= ms ? MET : waiting('booting', { asExpected: true }));
    await check('reboot', step, request, context, pace);
    return { lateMs: Date.now() - ms, looks };
  });
  await vi.runAllTimersAsync();
  const all = await Promise.all(seen);
  return { lateMs: Math.max(...all.map(({ lateMs }) => lateMs)), looks: Math.max(...all.map(({ looks }) => looks)) };
}

const crowd = (msOf: (index: number) => number) => Array.from({ length: 200 }, (_, index) => msOf(index));

test.each([30_100, 47_300])(
  'a crowd that boots in %d ms is seen back within a second, with half the looks',
  async (ms) => {
    const { lateMs, looks } = await boot(crowd(() => ms));
    expect(lateMs).toBeLessThanOrEqual(1000);
    expect(looks).toBeLessThan(ms / 2000);
  },
);

test('machines that are slower than the quickest are seen back within a second too', async () => {
  expect((await boot(crowd((index) => (index < 100 ? 30_100 : index * 330)))).lateMs).toBeLessThanOrEqual(1000);
});

test.each([
  [0, 500],
  [2200, 1000],
])('a Node that shows a new boot %d ms before its driver does is seen within %d', async (registersEarlyMs, ms) => {
  const alone = crowd((index) => 10_100 + index * 70);
  expect((await boot(alone, { registersEarlyMs })).lateMs).toBeLessThanOrEqual(ms);
});

test('a crowd stops looking within half a second of being cancelled', async () => {
  const stop = new AbortController();
  setTimeout(() => stop.abort(), 10_100);
  const { lateMs } = await boot(
    crowd(() => 30_000),
    stop,
  );
  expect(30_000 + lateMs).toBeLessThanOrEqual(10_600);
});

test('a few machines are looked at twice a second throughout', async () => {
  expect(await boot([30_100])).toEqual({ lateMs: 400, looks: 62 });
});
