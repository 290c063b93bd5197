import { describe, expect, test, vi } from 'vitest';
import { aws } from '../../adapters/drivers/aws/index.js';
import { ConfigError, Outage, Refusal } from '../../model/basics/errors.js';
import { nextAddress } from '../../sandbox/addresses.js';
import { startAws } from '../../sandbox/aws/platform.js';
import { command, driverFor, pin, planning, signal, startAlone, until } from './alone.js';
import { isolateFromAws } from './aws-env.js';
import { conforms } from './conformance.js';

isolateFromAws();

conforms('AWS', {
  startPlatform: startAws,
  driver: aws,
  can: [],
  mistake: (pinned) => ({ ...pinned, address: nextAddress() }),
});

const TERMINATE = 'autoscaling:TerminateInstanceInAutoScalingGroup';
const scaleDown = command('scale-down');

async function cloud(count = 3, overrides = {}) {
  const { platform, launch, machines } = await startAlone(startAws);
  for (let n = 0; n < count; n++) await launch();
  const worker = (more) => driverFor(aws, platform, { ...overrides, ...more });
  const driver = await worker();
  return {
    platform,
    launch,
    machines,
    driver,
    worker,
    nodes: machines.map(pin),
    group: platform.groupOf(machines[0]),
    stateOf: async (node) => (await driver.observe(node, { signal })).state,
    blockersOf: async (kind, nodes) => (await driver.check(kind, nodes, planning)).blockers,
  };
}

describe('a scale-down shrinks the group by exactly the machines removed', () => {
  test('when the reply is lost and another worker repeats the call while reads still trail', async () => {
    const { platform, driver, worker, machines, nodes, group, stateOf } = await cloud(3, { readLag: '1500ms' });
    platform.limits.lagMs = 1400;
    machines[0].faults.loseReplies = 1;
    machines[0].bootMs = 2500;
    await expect(driver.release(nodes[0], scaleDown)).rejects.toThrow(Outage);
    await (await worker()).release(nodes[0], scaleDown);
    await until(() => stateOf(nodes[0])).toBe('released');
    expect([platform.calls.get(TERMINATE), group.desired, group.bystanders]).toEqual([1, 2, []]);
  });

  test('which it would not without the wait, as the simulator then takes an undrained machine', async () => {
    const { platform, driver, machines, nodes, group } = await cloud(3, { readLag: '0s' });
    platform.limits.lagMs = 600_000;
    machines[0].faults.hang = 'forever';
    await driver.release(nodes[0], scaleDown);
    await driver.release(nodes[0], scaleDown);
    await until(() => group.bystanders.length).toBe(1);
  });

  test('when two calls overlap', async () => {
    const { driver, machines, nodes, group } = await cloud();
    machines[0].faults.hang = 'forever';
    await Promise.all([driver.release(nodes[0], scaleDown), driver.release(nodes[0], scaleDown)]);
    expect(group.desired).toBe(2);
  });

  test('for 210 machines under a rate limit, with their reads batched', async () => {
    const { platform, driver, machines, nodes, group, stateOf, blockersOf } = await cloud(213);
    const leaving = nodes.slice(0, 210);
    expect(new Set(await Promise.all(leaving.map(stateOf)))).toEqual(new Set(['running']));
    expect(Object.fromEntries(platform.calls)).toEqual({
      'ec2:DescribeInstances': 3,
      'autoscaling:DescribeAutoScalingInstances': 9,
    });
    expect(await blockersOf('scale-down', leaving)).toEqual([]);
    for (const machine of machines.slice(0, 3)) machine.faults.hang = 'forever';
    await Promise.all(leaving.map((node) => vi.waitFor(() => driver.release(node, scaleDown), 100_000)));
    const expected = leaving.map((_, index) => (index < 3 ? 'busy' : 'released'));
    await until(() => Promise.all(leaving.map(stateOf))).toEqual(expected);
    expect([group.desired, group.bystanders, machines.length]).toEqual([3, [], 213]);
  });

  test('when a dead machine is fenced past its lifecycle hook, and then forgotten twice', async () => {
    const { driver, machines, nodes, group, stateOf } = await cloud();
    group.hook = 'ship-logs';
    machines[0].die();
    await driver.powerOff(nodes[0], scaleDown);
    await driver.forget(nodes[0], scaleDown);
    await until(() => stateOf(nodes[0])).toBe('released');
    await driver.forget(nodes[0], scaleDown);
    expect([group.desired, machines.length]).toEqual([2, 3]);
  });

  test('when a machine that hangs in its shutdown is fenced by force', async () => {
    const { driver, machines, nodes, group, stateOf } = await cloud();
    machines[0].faults.hang = 'forever';
    await driver.release(nodes[0], scaleDown);
    await until(() => stateOf(nodes[0])).toBe('busy');
    await driver.powerOff(nodes[0], scaleDown);
    await until(() => stateOf(nodes[0])).toBe('released');
    expect(group.desired).toBe(2);
  });

  test('when a stopped machine is only forgotten', async () => {
    const { driver, machines, nodes, group, stateOf } = await cloud();
    machines[0].powerOff();
    await until(() => stateOf(nodes[0])).toBe('off');
    await driver.forget(nodes[0], scaleDown);
    expect(group.desired).toBe(2);
  });
});

test('a group at its minimum refuses a release in its own words, and still lets a dead machine be fenced', async () => {
  const { driver, machines, nodes, group } = await cloud();
  group.minSize = 3;
  await expect(driver.release(nodes[0], scaleDown)).rejects.toThrow('min size constraint');
  expect(machines[0].log).toEqual([]);
  await driver.powerOff(nodes[0], scaleDown);
  expect([machines[0].count('terminate'), group.desired]).toEqual([1, 3]);
});

test('a lifecycle hook is quoted, and is not the fault of the machine', async () => {
  const { platform, driver, machines, nodes, group, stateOf } = await cloud();
  group.hook = 'ship-logs';
  const quoted = expect.stringContaining('ship-logs (times out after 1h)');
  expect((await driver.check('recycle', nodes, planning)).warnings).toMatchObject([{ detail: quoted }]);
  await driver.release(nodes[0], scaleDown);
  await until(() => driver.observe(nodes[0], { signal })).toEqual({ state: 'queued', detail: quoted });
  group.completeHook(platform.instanceOf(machines[0]));
  await until(() => stateOf(nodes[0])).toBe('released');
  platform.instanceOf(machines[1]).lifecycle = 'Terminating:Retained';
  await until(() => driver.observe(nodes[1], { signal })).toEqual({
    state: 'queued',
    detail: expect.stringContaining('Terminate it by hand'),
  });
});

test('a recycle keeps the size, quotes a lack of capacity, and then lists only the newcomer', async () => {
  const { platform, driver, worker, launch, machines, nodes, group } = await cloud();
  await launch({ labels: { pool: 'other' } });
  group.noCapacity = 'We currently do not have sufficient m7i.large capacity.';
  const recycle = command('recycle', { since: new Date(), saved: await driver.backup(nodes[0], { signal }) });
  await driver.release(nodes[0], recycle);
  const another = await worker();
  await until(() => another.replacements(nodes[0], recycle)).toEqual({
    providerIds: [],
    obstacle: expect.stringContaining(group.noCapacity),
  });
  group.noCapacity = undefined;
  await until(() => machines.length).toBe(5);
  await until(() => another.replacements(nodes[0], recycle)).toEqual({
    providerIds: [machines[4].providerId],
    noMore: expect.stringContaining('desired capacity of 3'),
  });
  expect(group.desired).toBe(3);
  await platform.remove(machines[0]);
  expect((await another.replacements(nodes[0], recycle)).providerIds).toEqual([machines[4].providerId]);
});

describe('the plan', () => {
  test('checks the minimum size for the whole batch, group by group, and changes nothing', async () => {
    const { platform, launch, machines, nodes, group, blockersOf } = await cloud();
    const other = pin(await launch({ labels: { pool: 'other' } }));
    group.minSize = 2;
    expect(await blockersOf('scale-down', [nodes[0], other])).toEqual([]);
    expect(await blockersOf('recycle', nodes)).toEqual([]);
    expect(await blockersOf('scale-down', [other, nodes[0], nodes[1]])).toEqual([
      { code: 'min-size', machines: ['w1', 'w2'], detail: expect.stringContaining('from 3 to 1') },
    ]);
    expect(machines.flatMap(({ log }) => log)).toEqual([]);
    expect(platform.calls.has(TERMINATE)).toBe(false);
  });

  test('warns where the zones would be rebalanced', async () => {
    const { driver, nodes, group } = await cloud(6);
    const warningsOf = async (...chosen) => (await driver.check('scale-down', chosen, planning)).warnings;
    expect(await warningsOf(nodes[0], nodes[1])).toEqual([]);
    expect(await warningsOf(nodes[0], nodes[3])).toMatchObject([
      { code: 'zone-rebalancing', detail: expect.stringContaining('0 in eu-central-1a, 2 in eu-central-1b') },
    ]);
    group.suspended.add('AZRebalance');
    expect(await warningsOf(nodes[0], nodes[3])).toEqual([]);
  });

  test('refuses a recycle that nothing would replace', async () => {
    const { nodes, group, blockersOf } = await cloud();
    group.suspended.add('Launch');
    expect(await blockersOf('recycle', nodes)).toMatchObject([{ code: 'no-replacement' }]);
  });

  test('heeds both protections, as does a release after it', async () => {
    const { platform, driver, worker, machines, nodes, blockersOf } = await cloud();
    platform.instanceOf(machines[0]).protectedFromScaleIn = true;
    platform.instanceOf(machines[1]).terminationProtection = true;
    expect(await blockersOf('scale-down', nodes)).toMatchObject([{ code: 'protected', machines: ['w1', 'w2'] }]);
    await expect(driver.release(nodes[0], scaleDown)).rejects.toThrow('machines.ignoreScaleInProtection');
    await expect(driver.release(nodes[1], scaleDown)).rejects.toThrow('termination protection');
    expect(machines.flatMap(({ log }) => log)).toEqual([]);
    await (await worker({ ignoreScaleInProtection: true })).release(nodes[0], scaleDown);
    expect(machines[0].count('terminate')).toBe(1);
  });

  test.each([
    'ec2:DescribeInstances',
    'ec2:DescribeInstanceAttribute',
    'ec2:TerminateInstances',
    'autoscaling:DescribeAutoScalingInstances',
    'autoscaling:DescribeAutoScalingGroups',
    'autoscaling:DescribeLifecycleHooks',
    'autoscaling:DescribeScalingActivities',
  ])('finds a role that lacks %s', async (action) => {
    const { platform, nodes, blockersOf } = await cloud(1);
    platform.denied.add(action);
    expect(await blockersOf('recycle', nodes)).toMatchObject([
      { code: 'credentials', detail: expect.stringContaining(`Allow ${action} in the IAM policy`) },
    ]);
  });

  test('finds credentials that are wrong or missing', async () => {
    const { worker, nodes } = await cloud(1);
    const fromEnvironment = { accessKeyIdFile: undefined, secretAccessKeyFile: undefined };
    for (const [key, code] of [
      ['wrong', /AuthFailure|InvalidClientTokenId/],
      [undefined, /CredentialsProviderError/],
    ]) {
      vi.stubEnv('AWS_ACCESS_KEY_ID', key);
      const { blockers } = await (await worker(fromEnvironment)).check('scale-down', nodes, planning);
      expect(blockers).toMatchObject([{ code: 'credentials', detail: expect.stringMatching(code) }]);
    }
    await expect(worker({ accessKeyIdFile: undefined })).rejects.toThrow(ConfigError);
  });
});

describe('"not found"', () => {
  test('is gone for an instance that vanishes after the plan, to any worker, and a 503 never is', async () => {
    const { platform, worker, machines, nodes, blockersOf, stateOf } = await cloud();
    expect(await blockersOf('scale-down', nodes)).toEqual([]);
    await platform.remove(machines[1]);
    const another = await worker();
    await another.release(nodes[1], scaleDown);
    expect(await another.observe(nodes[1], { signal })).toEqual({ state: 'released' });
    platform.setTrouble('outage');
    await expect(stateOf(nodes[2])).rejects.toThrow(Outage);
    expect(platform.calls.has(TERMINATE)).toBe(false);
  });

  test('blocks a plan that has not seen the instance', async () => {
    const { platform, machines, nodes, blockersOf } = await cloud();
    await platform.remove(machines[1]);
    expect(await blockersOf('scale-down', nodes)).toMatchObject([{ code: 'ambiguous-identity', machines: ['w2'] }]);
  });

  test('is not gone in the wrong region or account, even without a plan', async () => {
    const { platform, worker, machines, nodes } = await cloud();
    const elsewhere = await worker({ region: 'eu-west-1' });
    expect(await elsewhere.observe(nodes[0], { signal })).toEqual({
      state: 'stranger',
      detail: expect.stringContaining('machines.region is eu-west-1'),
    });
    const inEmptyRegion = { ...nodes[0], providerId: nodes[0].providerId.replace('eu-central', 'eu-west') };
    expect(await elsewhere.observe(inEmptyRegion, { signal })).toMatchObject({ state: 'stranger' });
    await platform.remove(machines[0]);
    await expect((await worker({ account: '444455556666' })).observe(nodes[0], { signal })).rejects.toThrow(
      'machines.account',
    );
    expect(await (await worker({ account: '111122223333' })).observe(nodes[0], { signal })).toEqual({
      state: 'released',
    });
  });
});

test("a Node that claims another machine's instance, or none, gets nothing terminated", async () => {
  const { driver, machines, nodes, blockersOf } = await cloud(4);
  const claims = [
    nodes[3].providerId,
    nodes[0].providerId.replace('1a/', '1b/'),
    nodes[0].providerId.replace('///', '//'),
    'gce://project/zone/w1',
    undefined,
  ].map((providerId) => ({ ...nodes[0], providerId }));
  for (const node of claims) {
    await expect(driver.release(node, command('recycle'))).rejects.toThrow(Refusal);
    await expect(driver.powerOff(node, command('recycle'))).rejects.toThrow(Refusal);
  }
  expect(await blockersOf('recycle', [nodes[0], { ...nodes[0], name: 'twin' }])).toMatchObject([
    { code: 'ambiguous-identity' },
  ]);
  expect(machines.flatMap(({ log }) => log)).toEqual([]);
});
