import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { expect, onTestFinished, test } from 'vitest';
import { aws } from '../../adapters/drivers/aws/index.js';
import { command, driverFor, planning, signal, until } from './alone.js';
import { isolateFromAws } from './aws-env.js';
import { needProgram } from './programs.js';

isolateFromAws();

const region = 'eu-central-1';
const AutoScalingGroupName = 'nodes.example.k8s.local';

async function startMoto() {
  const moto = spawn('moto_server', ['-H', '127.0.0.1', '-p', '0'], { stdio: ['ignore', 'ignore', 'pipe'] });
  onTestFinished(() => void moto.kill());
  let log = '';
  moto.stderr.on('data', (chunk) => {
    log += chunk;
  });
  const address = /http:\/\/127\.0\.0\.1:\d+/;
  await until(() => log).toMatch(address);
  return address.exec(log)[0];
}

test("the driver plans, scales down, recycles and fences against moto's AWS", async (context) => {
  needProgram(context, 'moto_server');
  const endpoint = await startMoto();
  const ec2 = new EC2({ region, endpoint });
  const scaling = new AutoScaling({ region, endpoint });
  const LaunchTemplateData = { ImageId: 'ami-12c6146b', InstanceType: 't3.large' };
  await ec2.createLaunchTemplate({ LaunchTemplateName: 'nodes', LaunchTemplateData });
  await scaling.createAutoScalingGroup({
    AutoScalingGroupName,
    LaunchTemplate: { LaunchTemplateName: 'nodes', Version: '$Latest' },
    AvailabilityZones: [`${region}a`],
    MinSize: 2,
    MaxSize: 5,
    DesiredCapacity: 5,
  });
  const readGroup = async () => (await scaling.describeAutoScalingGroups({})).AutoScalingGroups[0];
  const instances = (await ec2.describeInstances({})).Reservations.flatMap(({ Instances }) => Instances);
  const nodes = instances.map(({ InstanceId, Placement, PrivateIpAddress }) => ({
    name: InstanceId,
    nodeUid: randomUUID(),
    systemUuid: randomUUID(),
    providerId: `aws:///${Placement.AvailabilityZone}/${InstanceId}`,
    address: PrivateIpAddress,
  }));
  const machines = { driver: 'aws', region, endpoint, account: '123456789012', readLag: '0s' };
  const driver = await driverFor(aws, { config: { machines } });
  const codesOf = async (kind, chosen) => (await driver.check(kind, chosen, planning)).blockers.map(({ code }) => code);
  const stateOf = async (node) => (await driver.observe(node, { signal })).state;

  expect(await codesOf('scale-down', nodes.slice(0, 3))).toEqual([]);
  expect(await codesOf('scale-down', nodes.slice(0, 4))).toEqual(['min-size']);
  await ec2.modifyInstanceAttribute({ InstanceId: nodes[3].name, DisableApiTermination: { Value: true } });
  await scaling.setInstanceProtection({
    AutoScalingGroupName,
    InstanceIds: [nodes[4].name],
    ProtectedFromScaleIn: true,
  });
  expect((await driver.check('scale-down', nodes.slice(3), planning)).blockers).toMatchObject([
    { code: 'protected', machines: [nodes[3].name, nodes[4].name] },
  ]);
  expect(await Promise.all(nodes.map(stateOf))).toEqual(Array(5).fill('running'));

  await driver.release(nodes[0], command('scale-down'));
  await driver.release(nodes[0], command('scale-down'));
  await driver.powerOff(nodes[1], command('scale-down'));
  await driver.forget(nodes[1], command('scale-down'));
  expect((await readGroup()).DesiredCapacity).toBe(3);

  // Launch times are in whole seconds, so the first instances must be from an earlier one.
  await until(() => Date.now()).toBeGreaterThan(Math.max(...instances.map(({ LaunchTime }) => LaunchTime)) + 1000);
  const recycle = command('recycle', { since: new Date(), saved: await driver.backup(nodes[2], { signal }) });
  await driver.release(nodes[2], recycle);
  const { Instances, DesiredCapacity } = await readGroup();
  const newcomer = Instances.find(({ InstanceId }) => !nodes.some(({ name }) => name === InstanceId));
  expect(await driver.replacements(nodes[2], recycle)).toEqual({
    providerIds: [`aws:///${region}a/${newcomer.InstanceId}`],
    noMore: expect.stringContaining('desired capacity of 3'),
  });
  expect(DesiredCapacity).toBe(3);
  expect(await Promise.all(nodes.map(stateOf))).toEqual(['released', 'released', 'released', 'running', 'running']);
  expect(await stateOf({ ...nodes[0], providerId: `aws:///${region}a/i-00000000000000000` })).toBe('released');
});
