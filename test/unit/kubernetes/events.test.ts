import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { kubernetesOver } from '../../../adapters/cluster.js';
import { postEvent } from '../../../adapters/kubernetes/events.js';

test('good news waits its turn, and neither a warning nor more than 200 do', async () => {
  const create = vi.fn(() => new Promise(() => {}));
  const cluster = kubernetesOver({ create });
  const post = async (type, times) => {
    for (let sent = 0; sent < times; sent++) postEvent(cluster, { name: 'a', nodeUid: 'u' }, type, 'Why', 'text');
    await setImmediate();
    return create.mock.calls.length;
  };
  expect(await post('Normal', 100)).toBe(1);
  expect(await post('Warning', 1)).toBe(2);
  expect(await post('Normal', 111)).toBe(12);
});
