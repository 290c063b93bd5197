import { expect, test } from 'vitest';
import { farewellOf } from '../../../model/machine/farewell.js';

const drained = { evacuate: { memory: {}, result: { at: 0 } } };
const back = { ...drained, returnToService: { memory: { opened: { at: 0 } } } };
const fenced = { fence: { memory: { askedAt: 0 } } };
const freed = { ...fenced, forceWorkloadsOff: { memory: { freed: true } } };
const CUT = '. Slipway has asked for its power to be cut';
const UNKNOWN = '. It stays cordoned, since its state is not known';

test.each([
  ['runbook', {}, false, ''],
  ['runbook', drained, true, UNKNOWN],
  ['runbook', back, false, '. Its upgrade was already carried out'],
  ['runbook', { leaveEtcd: { memory: { left: true } } }, true, '. It stays cordoned, since it has left etcd'],
  [
    'runbook',
    { install: { result: true } },
    false,
    '. Its install was already carried out, and takes effect with a reboot',
  ],
  ['force-remove', fenced, true, `. Its state is not known, so any cordon stays${CUT}`],
  ['force-remove', { ...drained, ...fenced }, true, UNKNOWN + CUT],
  ['force-remove', freed, true, UNKNOWN + CUT],
  ['force-remove', { ...back, ...freed }, true, UNKNOWN + CUT],
])('a machine that is let go of in its %s after %j', (is, progress, touched, words) => {
  const state = { course: { is }, operation: { kind: 'upgrade' }, progress };
  expect(farewellOf(state, 'Cancelled')).toEqual({ farewell: `Cancelled${words}`, touched });
});
