import { expect, test, vi } from 'vitest';
import { SharedReads } from '../../api/reading/shared.js';

test('ten readers share one read, and one who comes after a change gets a new one', async () => {
  const shared = new SharedReads();
  let reads = 0;
  const read = () => shared.read('key', async () => ++reads);
  const before = Array.from({ length: 10 }, read);
  shared.forget();
  expect(await Promise.all([...before, read()])).toEqual([...Array(10).fill(1), 2]);
  await vi.waitFor(async () => expect(await read()).toBeGreaterThan(2));
});
