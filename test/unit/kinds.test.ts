import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { checkMachine } from '../../activities/machine/last-check.js';
import { release } from '../../activities/machine/release.js';
import { drainsAtOnce } from '../../model/machine/checkpoint.js';
import { STEPS } from '../../model/machine/steps.js';
import { destroys, drains, KINDS } from '../../model/operation/kinds.js';
import { RUNBOOKS } from '../../workflows/machine/runbooks/index.js';

const ROOT = resolve(import.meta.dirname, '../..');
const SOURCE = ['cli', 'api', 'worker', 'service', 'workflows', 'activities', 'config', 'adapters', 'model'];

test('outside the table and the runbooks, at most ten places compare a kind', () => {
  const name = `'(${KINDS.join('|')})'`;
  const comparison = new RegExp(`[kK]ind [!=]==? ${name}|case ${name}|${name}\\]\\.includes\\([\\w.]*kind`, 'g');
  expect("kind === 'reboot' || ['join'].includes(operation.kind)".match(comparison)).toHaveLength(2);
  const places = SOURCE.flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => /\.tsx?$/.test(file) && !/runbooks|kinds\.ts/.test(file))
      .flatMap((file) => (readFileSync(join(ROOT, folder, file), 'utf8').match(comparison) ?? []).map(() => file)),
  );
  expect(places.length, places.join(', ')).toBeLessThanOrEqual(10);
});

test.for(['wipes', 'terminates'])('a kind that destroys nothing gets no release that %s', async (effect) => {
  const harmless = KINDS.filter((kind) => !destroys(kind));
  expect(harmless).toContain('reboot');
  for (const kind of harmless) {
    const verdict = await release({ cluster: { drivers: { of: () => ({ effect }) } }, operation: { kind } }, {});
    expect(verdict).toMatchObject({ reason: expect.stringContaining('destroys nothing') });
  }
});

test.for(KINDS.filter(drains))(
  'a runbook of a %s cannot reach the point of no return without a drain',
  async (kind) => {
    expect(await checkMachine({ operation: { kind } })).toMatchObject({
      reason: expect.stringContaining('not drained'),
    });
  },
);

test.for(KINDS)('a machine of a %s starts as draining only if its runbook begins with the drain', async (kind) => {
  const operation = { kind, policy: {}, abilities: {} };
  const first = await new Promise((resolve) => {
    const until = (step) => new Promise(() => resolve(step));
    RUNBOOKS[kind]({ operation, machine: {}, state: { progress: {} }, until, within: until });
  });
  expect(drainsAtOnce(operation, { ticket: 0 })).toBe(first === 'evacuate');
});

test.for(KINDS)('no local activity of a %s shares a workflow task with its point of no return', async (kind) => {
  const steps = [];
  const until = async (step) => steps.push(STEPS[step]) && {};
  const operation = { kind, policy: {}, abilities: {} };
  await RUNBOOKS[kind]({ operation, machine: {}, state: { progress: {} }, until, within: until, finishWith: until });
  expect(steps.length).toBeGreaterThan(1);
  expect(steps.filter(({ brief }, at) => brief && steps[at - 1]?.commits)).toEqual([]);
});
