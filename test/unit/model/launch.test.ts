import { expect, test } from 'vitest';
import { AT_ONCE, isRunFull, nextToStart } from '../../../model/operation/launch.js';

const members = (count) => Array.from({ length: count }, (_, at) => ({ name: `w${at}` }));
const next = (input) => nextToStart({ unstarted: members(1000), ...input }).map(({ name }) => name);

test('while grants are awaited, only machines that have one or that somebody has asked for start', () => {
  expect(next({ awaitsGrants: true })).toEqual([]);
  expect(next({ awaitsGrants: true, grants: [['w900'], ['started']], wanted: ['w7'] })).toEqual(['w7', 'w900']);
});

test('once all start, those with a slot do not wait behind the others', () => {
  const names = next({ grants: [['w900']] });
  expect([names.length, ...names.slice(0, 3)]).toEqual([AT_ONCE, 'w900', 'w0', 'w1']);
});

test.each([
  { started: 200, left: 801, awaitsGrants: true, full: true },
  { started: 200, left: 800, awaitsGrants: true, full: false },
  { started: 0, left: 5000, awaitsGrants: true, full: false },
  { started: 750, left: 4000, awaitsGrants: false, full: false },
  { started: 1000, left: 1, awaitsGrants: false, full: true },
])('a run that has started $started with $left left is full: $full', ({ started, left, awaitsGrants, full }) => {
  expect(isRunFull({ unstarted: members(left), awaitsGrants }, started)).toBe(full);
});
