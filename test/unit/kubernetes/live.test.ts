import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { kubernetesOver } from '../../../adapters/cluster.js';
import { pathOf } from '../../../adapters/kubernetes/paths.js';
import { FakeCluster } from '../../support/fakes/kubernetes.js';
import { pod } from '../model/objects.js';

/** A cluster whose watch on pods passes events on only when it is told to. */
async function lagging() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const objects = new FakeCluster();
  const client = objects.client('slipway');
  const { cache, live } = kubernetesOver(client, 'a key for tests');
  await cache.pods.ready();
  onTestFinished(() => cache.stop());
  const bind = (name, node) => objects.client().create(pathOf('pods', { namespace: 'default' }), pod(name, node));
  await Promise.all([once(cache.pods, 'change'), bind('elsewhere', 'c')]);
  const [watcher] = objects.watchers;
  const held = [];
  objects.watchers.delete(watcher);
  objects.watchers.add((event) => held.push(event));
  const [lists, asked] = [vi.spyOn(client, 'list'), vi.spyOn(client, 'get')];
  return {
    cache,
    lists,
    asked,
    live,
    bind,
    /** The names of the pods on two Nodes. So many events arrive once the server has said its version. */
    async read(events) {
      const answer = Promise.all(['a', 'b'].map(live.podsOn));
      await vi.waitUntil(() => asked.mock.settledResults[0]?.type === 'fulfilled');
      held.splice(0, events).forEach(watcher);
      return (await answer).flat().map(({ metadata }) => metadata.name);
    },
  };
}

test.each([
  ['has heard nothing', 0],
  ['is one pod behind', 1],
])('a crowd gets its pods from a list while the watch %s', async (_, events) => {
  const { bind, read, lists } = await lagging();
  await bind('early', 'a');
  await bind('late', 'b');
  expect(await read(events)).toEqual(['early', 'late']);
  expect(lists).toHaveBeenCalledOnce();
});

test('in a calm cluster a crowd gets its list at once', async () => {
  const { live, asked, lists } = await lagging();
  vi.setSystemTime(Date.now() + 1000);
  expect(await Promise.all(['a', 'c'].map(live.podsOn))).toMatchObject([[], [{ metadata: { name: 'elsewhere' } }]]);
  expect(lists).toHaveBeenCalledOnce();
  expect(asked.mock.calls.filter(([, { query }]) => query.limit === 1)).toEqual([]);
});

test('with thousands of pods, a second of calm is no reason to list them all', async () => {
  const { cache, bind, read, lists } = await lagging();
  vi.spyOn(cache.pods, 'size', 'get').mockReturnValue(4000);
  vi.setSystemTime(Date.now() + 1000);
  await bind('late', 'b');
  expect(await read(1)).toEqual(['late']);
  expect(lists).not.toHaveBeenCalled();
});

test('a crowd gets its pods from the watch once that has reached the server', async () => {
  const { bind, read, lists } = await lagging();
  await bind('early', 'a');
  await bind('late', 'b');
  expect(await read(2)).toEqual(['early', 'late']);
  expect(lists).not.toHaveBeenCalled();
});
