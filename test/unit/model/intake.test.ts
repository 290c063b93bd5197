import { expect, onTestFinished, test, vi } from 'vitest';
import { Intake } from '../../../workflows/admission/intake.js';

const ruling = (count, entry = {}) => ({ grants: Array(count).fill(entry), notice: {} });

test('200 machines start at a time: small operations first, force-removals regardless, and the rest say why', () => {
  const intake = new Intake(async () => false);
  const [large, small, forced] = [ruling(5000), ruling(3), ruling(6000, { forced: true })];

  intake.limit([large, small, forced]);

  expect([large, small, forced].map(({ grants }) => grants.length)).toEqual([197, 3, 6000]);
  expect([large, small].map(({ notice }) => notice.workers)).toEqual([expect.stringContaining('busy'), undefined]);
  expect(intake.holding).toBe(true);
});

test.each([
  ['at once while the worker is idle', false, 600, 200, 50],
  ['after a minute however busy it is', true, 600, 0, 200],
  ['after a minute where Temporal is slow to bring its answer', false, 3000, 0, 200],
])('the next 200 start %s', async (_, busy, answerMs, soon, late) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const intake = new Intake(async () => {
    vi.advanceTimersByTime(answerMs);
    return busy;
  });
  const started = async (afterMs) => {
    vi.advanceTimersByTime(afterMs);
    await intake.refill();
    const wanted = ruling(500);
    intake.limit([wanted]);
    return wanted.grants.length;
  };
  const batches = [await started(0), await started(1000), await started(2000), await started(58_000 - answerMs)];
  expect(batches).toEqual([200, 0, soon, late]);
});

/** How many start, each time that the worker is found idle so long after the round before. */
async function batchesOf(rounds: [afterMs: number, wanted: number][]) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const intake = new Intake(async () => false);
  const batches = [];
  for (const [afterMs, count] of rounds) {
    vi.advanceTimersByTime(afterMs);
    await intake.refill();
    const wanted = ruling(count);
    intake.limit([wanted]);
    batches.push(wanted.grants.length);
  }
  return batches;
}

test('batches shrink while each keeps the worker busy for long, and grow again', async () => {
  const rounds = [0, 16_000, 40_000, 8000, 4000, 4000, 4000].map((afterMs) => [afterMs, 500]);
  expect(await batchesOf(rounds)).toEqual([200, 100, 50, 50, 100, 200, 200]);
});

test.each([150, 200])('the time that a roll of %d waits for its own machines shrinks no batch', async (wave) => {
  const rounds = [
    [0, wave],
    [40_000, wave],
    [500, 500],
  ];
  expect(await batchesOf(rounds)).toEqual([wave, 200 - wave, 200]);
});
