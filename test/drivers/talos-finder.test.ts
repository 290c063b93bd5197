import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { RESOURCES } from '../../adapters/drivers/protos/resources.js';
import { Api } from '../../adapters/drivers/talos/api.js';
import { signal } from './alone.js';
import { pinned } from './conformance.js';
import { startWorld } from './talos-world.js';

afterEach(() => vi.restoreAllMocks());

/** `before` runs ahead of each read of a resource. */
async function startWatched(before = async (_resource) => {}) {
  const { driver, launch } = await startWorld();
  const machine = pinned(await launch());
  const [{ get }, reads] = [Api.prototype, []];
  vi.spyOn(Api.prototype, 'get').mockImplementation(async function (resource, timeoutMs) {
    reads.push({ resource, forwarded: this.node !== undefined });
    await before(resource);
    return get.call(this, resource, timeoutMs);
  });
  const stages = () => reads.filter(({ resource }) => resource === RESOURCES.status).length;
  return { observe: () => driver.observe(machine, { signal }), reads, stages };
}

test('no endpoint is asked about a machine that answers slowly', async () => {
  const { observe, reads } = await startWatched(() => sleep(450));
  expect(await observe()).toMatchObject({ state: 'running' });
  expect(reads.map(({ forwarded }) => forwarded)).toEqual([false, false]);
});

test('looks that begin together share one read of the stage, and a later one gets its own', async () => {
  let late;
  const { observe, stages } = await startWatched(async (resource) => {
    if (resource === RESOURCES.status) late ??= observe();
  });
  await Promise.all([observe(), observe()]);
  await late;
  expect(stages()).toBe(2);
});
