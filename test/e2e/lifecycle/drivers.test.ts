import { describe, expect, test } from 'vitest';
import { startAws } from '../../../sandbox/aws/platform.js';
import { apiProxy } from '../../../sandbox/interference.js';
import { startOmni } from '../../../sandbox/omni/platform.js';
import { startRedfish } from '../../../sandbox/redfish/platform.js';
import { startSsh } from '../../../sandbox/ssh/platform.js';
import { until } from '../../../sandbox/until.js';
import { startWebhook } from '../../../sandbox/webhook/platform.js';
import { deployment, statefulSet } from '../../../sandbox/workloads.js';
import { isolateFromAws } from '../../drivers/aws-env.js';
import { needPrograms, SSH_PROGRAMS } from '../../drivers/programs.js';
import { actionsOf, marked, nodeNames, notesOf } from '../../support/lifecycle.js';
import { useScenarios } from '../../support/scenario.js';
import { gate } from '../../support/stage.js';
import { HUNG } from '../../support/troubles.js';

isolateFromAws();
const startScenario = useScenarios({ deathNoticedMs: 1500 });

const OFF_AND_ON = ['power-off', 'power-on'];
const WIPES = { release: ['reset'], join: ['reset', 'join'], reboot: ['reboot'], recycle: ['reset', 'join'] };

/** What each operation does to a machine. One that is left out is refused. */
const DRIVERS = {
  omni: { platforms: [startOmni], ...WIPES, seesEtcd: true },
  aws: { platforms: [startAws], release: ['terminate'], recycle: ['terminate'] },
  redfish: {
    platforms: [startRedfish],
    release: ['power-off'],
    join: OFF_AND_ON,
    reboot: OFF_AND_ON,
    hung: { faults: { powerOffMs: Infinity } },
  },
  webhook: { platforms: [startWebhook], ...WIPES },
  ssh: { platforms: [startSsh], ...WIPES, seesEtcd: true, needs: SSH_PROGRAMS },
};

describe.each(Object.entries(DRIVERS))('%s', (name, driver) => {
  const { platforms, hung = HUNG, needs = [] } = driver;
  needPrograms(...needs);

  test('each operation is carried out or refused, and a hung machine parks until it is force-removed', async () => {
    const { sandbox, slipway } = await startScenario({
      platforms,
      machines: ['gone', 'reboot', 'recycle', 'spare', { name: 'hung', ...hung }, { name: 'cp', controlPlane: true }],
    });
    await deployment(sandbox, 'web', { on: ['gone', 'reboot', 'recycle'] });
    const attempt = async (kind, machine, expected) => {
      const { status, body } = await slipway.post('operations', { kind, machines: [machine] });
      if (!expected) return expect([status, body.blockers?.[0].code], kind).toEqual([409, 'unsupported']);
      expect(status, JSON.stringify(body)).toBe(202);
      await (await slipway.operation(body.id)).untilState('succeeded');
      expect(actionsOf(sandbox.machine(machine)), kind).toEqual(expected);
    };
    const shrinkAndGrow = async () => {
      await attempt('scale-down', 'gone', driver.release);
      expect(await nodeNames(sandbox)).not.toContain('gone');
      await attempt('join', 'gone', driver.join);
    };
    const giveUp = async () => {
      const operation = await slipway.scaleDown(['hung'], { timeouts: { reset: '3s' } });
      await operation.untilPhase('hung', 'failed-hardware');
      // The webhook's manager calls it busy, and the BMC's machine runs on: neither is seen to be dead.
      await slipway.forceRemove('hung', { evenIfAlive: name === 'webhook' || name === 'redfish' });
      if (name === 'redfish') {
        await operation.untilReason('hung', 'still on');
        await slipway.forceRemove('hung', { evenIfAlive: true });
      }
      await operation.untilPhase('hung', 'force-removed');
    };

    if (!driver.seesEtcd) await attempt('scale-down', 'cp');
    await Promise.all([
      shrinkAndGrow(),
      giveUp(),
      attempt('reboot', 'reboot', driver.reboot),
      attempt('recycle', 'recycle', driver.recycle),
    ]);
    expect(await nodeNames(sandbox)).not.toContain('hung');
    expect(sandbox.machines.flatMap(({ log }) => log.flatMap(({ pods }) => pods))).toEqual([]);
    expect(await marked(sandbox)).toEqual([]);
  });

  test('bad credentials and outages are never blamed on a machine, and one that has vanished is done', async () => {
    const held = { annotations: { 'slipway/hold': 'not yet' } };
    const { sandbox, slipway } = await startScenario({
      platforms,
      machines: [{ name: 'b', ...held }, { name: 'c', bootMs: 1500, faults: { powerOffMs: 1500 } }, 'spare'],
    });
    const [platform] = sandbox.platforms;
    const [b, c] = [sandbox.machine('b'), sandbox.machine('c')];
    platform.setTrouble('bad-credentials');
    const { status, body } = await slipway.post('operations', { kind: 'scale-down', machines: ['b', 'c'] });
    expect([status, body.blockers?.[0].code, await marked(sandbox)]).toEqual([409, 'credentials', []]);
    platform.setTrouble(undefined);

    c.once('action', () => platform.setTrouble('outage'));
    const operation = await slipway.scaleDown(['b', 'c'], { timeouts: { reset: '3s' } });
    await operation.untilPhase('c', 'resetting', 'Cannot look');
    await until('its reset timeout to be past', () => Date.now() > c.log[0].at + 4000);
    platform.setTrouble('bad-credentials');
    await operation.untilPhase('c', 'blocked');
    platform.setTrouble(undefined);
    await operation.untilPhase('c', 'done');

    // A BMC cannot say that its machine is gone, only that it is off.
    if (name === 'redfish') b.powerOff();
    else await sandbox.removeMachines(['b'], { keepNodes: true });
    await sandbox.kube.patch('/api/v1/nodes/b', { metadata: { annotations: { 'slipway/hold': null } } });
    // Over SSH there is no manager to say that it is gone, and silence proves nothing.
    if (name === 'ssh') return void (await operation.untilReason('b', 'No sign of life'));
    await operation.untilState('succeeded');
    expect([operation.last.counts, await nodeNames(sandbox)]).toEqual([{ done: 2 }, ['spare']]);
    const phases = operation.last.machines.flatMap(({ timeline }) => timeline.map(({ phase }) => phase));
    expect(phases).not.toContain('failed-hardware');
  });
});

describe('webhook', () => {
  const { platforms } = DRIVERS.webhook;

  test('a command that is refused or not delivered is not taken for one that the machine ignores', async () => {
    const { sandbox, slipway } = await startScenario({ platforms, machines: ['w1', 'w2'] });
    const [platform] = sandbox.platforms;
    const statuses = { [sandbox.machine('w1').uuid]: 409, [sandbox.machine('w2').uuid]: 503 };
    platform.intercept = ({ method, url }) =>
      method === 'POST' ? { status: statuses[url.pathname.split('/')[3]], body: 'Frozen.' } : undefined;

    const operation = await slipway.scaleDown(['w1', 'w2'], { timeouts: { reset: '2s' } });
    await until('both to be asked again', () => platform.commands.length >= 4);
    await operation.untilPhase('w1', 'blocked', 'Frozen');
    platform.intercept = undefined;
    await operation.untilState('succeeded');
    const parkings = ({ timeline }) => timeline.map(({ phase }) => phase).filter((phase) => /block|fail/.test(phase));
    expect(operation.last.machines.map(parkings)).toEqual([['blocked'], []]);
  });

  test('a power-off that fails is no fence, so nothing is freed until one gets through', async () => {
    const { sandbox, slipway } = await startScenario({ platforms, machines: ['w1', 'spare'] });
    const [platform] = sandbox.platforms;
    await statefulSet(sandbox, 'db', { on: ['w1'], volume: 'csi' });
    platform.intercept = ({ method }) => (method === 'POST' ? { status: 503, body: 'The PDU is down.' } : undefined);
    sandbox.machine('w1').die();

    const operation = await slipway.forceRemove('w1', { evenIfAlive: true });
    await operation.untilPhase('w1', 'force-removing', /still on.*The PDU is down/);
    expect(sandbox.podCalls()).toEqual([]);

    platform.intercept = undefined;
    await operation.untilPhase('w1', 'force-removed', 'It was confirmed off');
  });
});

describe('aws', () => {
  const { platforms } = DRIVERS.aws;

  test('each replacement stands in for one machine, and a hook or a lack of capacity is quoted', async () => {
    const pooled = (name) => ({ name, labels: { pool: name } });
    const { sandbox, slipway } = await startScenario({
      platforms,
      machines: ['w1', 'w2', 'w3', pooled('hooked'), pooled('starved')],
    });
    const [aws] = sandbox.platforms;
    const [plain, hooked, starved] = ['w1', 'hooked', 'starved'].map((name) => aws.groupOf(sandbox.machine(name)));
    hooked.hook = 'save-logs';
    starved.noCapacity = 'We currently do not have sufficient m7i.large capacity';

    const names = ['w1', 'w2', 'w3', 'hooked', 'starved'];
    const operation = await slipway.recycle(names, { maxParallel: 5, timeouts: { reset: '4s' } });
    await operation.untilPhase('hooked', 'blocked', 'save-logs');
    await operation.untilPhase('starved', 'blocked', starved.noCapacity);
    await operation.until('the others to finish', ({ counts }) => counts.done === 3);
    hooked.completeHook(aws.instanceOf(sandbox.machine('hooked')));
    starved.noCapacity = undefined;
    await operation.untilState('succeeded');

    const named = operation.last.machines.map((machine) => /Its replacement is (\S+)/.exec(notesOf(machine))[1]);
    expect(named.sort()).toEqual(await nodeNames(sandbox));
    expect([plain, hooked, starved].map(({ desired, bystanders }) => [desired, bystanders.length])).toEqual([
      [3, 0],
      [1, 0],
      [1, 0],
    ]);
  });

  test('a group that somebody has shrunk leaves a machine blocked, and no hardware is blamed', async () => {
    const { sandbox, slipway } = await startScenario({ platforms, machines: ['w1', 'w2', 'stays'] });
    const [aws] = sandbox.platforms;
    const group = aws.groupOf(sandbox.machine('w1'));
    await gate(sandbox, 'w2');
    const operation = await slipway.recycle(['w1', 'w2'], { maxParallel: 2, timeouts: { reset: '4s' } });
    await operation.untilPhase('w1', 'done');

    group.terminate(aws.instanceOf(sandbox.machine('w2')), true);

    await operation.untilPhase('w2', 'blocked', 'has its desired capacity of 2, so it launches no more');
    // An hour later, EC2 no longer lists it.
    await aws.remove(sandbox.machine('w2'));
    group.resize(3);
    await operation.untilState('succeeded');
    expect((await operation.machine('w2')).timeline.map(({ phase }) => phase)).not.toContain('failed-hardware');
    expect([operation.last.counts, group.bystanders]).toEqual([{ done: 2 }, []]);
  });

  test('a recycle leaves no old Node, though its instance was terminated by another or its deletion was throttled', async () => {
    const { sandbox, slipway, reconfigure } = await startScenario({
      platforms,
      machines: ['reclaimed', 'throttled', 'stays'],
    });
    const [aws] = sandbox.platforms;
    const proxy = await apiProxy(sandbox, ({ method, path }) =>
      method === 'DELETE' && path.includes('/nodes/throttled') ? { status: 429 } : undefined,
    );
    await reconfigure({ cluster: { kubeconfig: proxy.kubeconfig } });
    await gate(sandbox, 'reclaimed');
    const operation = await slipway.recycle(['reclaimed', 'throttled'], { maxParallel: 2 });

    await operation.untilPhase('reclaimed', 'draining');
    const instance = aws.instanceOf(sandbox.machine('reclaimed'));
    instance.group.terminate(instance, false);
    await operation.until('its release', ({ machines }) =>
      machines.every(({ phase }) => phase === 'rejoining' || phase === 'done'),
    );
    proxy.interfere = () => undefined;

    await operation.untilState('succeeded');
    expect(await nodeNames(sandbox)).toEqual([expect.any(String), expect.any(String), 'stays']);
  });

  test('a recycle leaves the old Node alone once another machine has taken it over', async () => {
    const { sandbox, slipway, reconfigure } = await startScenario({ platforms, machines: ['w1', 'stays'] });
    const proxy = await apiProxy(sandbox, ({ method, path }) =>
      method === 'DELETE' && path.includes('/nodes/w1') ? { status: 429 } : undefined,
    );
    await reconfigure({ cluster: { kubeconfig: proxy.kubeconfig } });
    const operation = await slipway.recycle(['w1']);
    await operation.untilPhase('w1', 'rejoining');

    const nodeInfo = { systemUUID: '7d1c5a52-0d0e-4d43-9a55-3c1f0b6e8a11' };
    await sandbox.kube.patch('/api/v1/nodes/w1/status', { status: { nodeInfo } });

    // It could not end if it still asked for the deletion.
    await operation.untilState('succeeded');
    expect(await nodeNames(sandbox)).toContain('w1');
  });

  test('a Node stays while the terminate call is refused, and goes as soon as it is accepted', async () => {
    const { sandbox, slipway } = await startScenario({ platforms, machines: ['w1', 'w2'] });
    const [aws] = sandbox.platforms;
    const held = await gate(sandbox, 'w1');
    const operation = await slipway.scaleDown(['w1']);
    await held.reached();
    aws.denied.add('autoscaling:TerminateInstanceInAutoScalingGroup');
    aws.groupOf(sandbox.machine('w1')).hook = 'termination-handler';
    await held.open();

    await operation.untilReason('w1', 'TerminateInstanceInAutoScalingGroup');
    expect(await nodeNames(sandbox)).toEqual(['w1', 'w2']);
    aws.denied.clear();
    await until('the Node to go while the hook waits', async () => (await nodeNames(sandbox)).length === 1);
    aws.groupOf(sandbox.machine('w1')).completeHook(aws.instanceOf(sandbox.machine('w1')));
    await operation.untilState('succeeded');
  });

  test('an instance that AWS was never seen to list is not taken for one that is off', async () => {
    const { sandbox, slipway } = await startScenario({ platforms, machines: ['w1', 'w2'] });
    await sandbox.removeMachines(['w1'], { keepNodes: true });
    const operation = await slipway.forceRemove('w1', { evenIfAlive: true });
    await operation.untilPhase('w1', 'force-removed', 'It was not confirmed off');
  });
});
