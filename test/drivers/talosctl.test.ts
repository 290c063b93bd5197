import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeEach, expect, test } from 'vitest';
import { CONFIG_SECRET } from '../../sandbox/talos/platform.js';
import { actionsOf, pinned, until } from './conformance.js';
import { needProgram } from './programs.js';
import { startWorld } from './talos-world.js';

beforeEach((context) => needProgram(context, 'talosctl'));

async function start(options = {}) {
  const world = await startWorld(options);
  const env = { PATH: process.env.PATH, HOME: world.dir, TALOSCONFIG: world.platform.talosconfig };
  const talosctl = async (line) =>
    (await promisify(execFile)('talosctl', line.split(' '), { env, cwd: world.dir })).stdout;
  const machine = await world.launch();
  return { ...world, talosctl, machine, at: `-n ${machine.address}` };
}

const WIPE = 'reset --wait=false --graceful=false --reboot --system-labels-to-wipe';

test('talosctl reads a simulated machine, through the endpoint and directly', async () => {
  const { talosctl, machine, at } = await start();
  expect(await talosctl(`version ${at}`)).toMatch(new RegExp(`NODE: +${machine.address}\\s+Tag: +v1.12.6`));
  expect(await talosctl(`get systeminformation -o yaml ${at}`)).toContain(machine.uuid.toUpperCase());
  expect(await talosctl(`get machineconfig v1alpha1 -o yaml ${at}`)).toContain(CONFIG_SECRET);
  expect(await talosctl(`read /proc/sys/kernel/random/boot_id ${at} -e ${machine.address}`)).toBe(
    `${machine.bootId}\n`,
  );
});

test.each(['v1.12.6', 'v1.14.0'])('talosctl resets %s to maintenance mode and configures it again', async (version) => {
  const { talosctl, platform, dir, sees, machine, at } = await start({ version });
  await talosctl(`${WIPE} EPHEMERAL,STATE ${at}`);
  await sees(pinned(machine), 'released');
  await expect(talosctl(`version ${at}`)).rejects.toThrow('Unavailable');
  await expect(talosctl(`version ${at} -e ${machine.address}`)).rejects.toThrow('failed to verify certificate');

  const insecure = `--insecure ${at} -e ${machine.address}`;
  expect(await talosctl(`get machinestatus -o yaml ${insecure}`)).toMatch(/stage"?: "?maintenance/);
  await expect(talosctl(`get machineconfig ${insecure}`)).rejects.toThrow('PermissionDenied');
  const answer = await talosctl(`version ${insecure}`).catch((error) => error.message);
  expect(answer).toContain(version === 'v1.12.6' ? 'Unimplemented' : version);

  writeFileSync(join(dir, 'worker.yaml'), platform.node(machine).config);
  await talosctl(`apply-config -f worker.yaml ${insecure}`);
  expect(actionsOf(machine)).toEqual(['reset', 'join']);
  await expect(talosctl(`get machinestatus ${insecure}`)).rejects.toThrow('Unavailable');
});

test('an empty reset erases the whole disk and powers the machine off for good', async () => {
  const { talosctl, platform, machine, at } = await start();
  await talosctl(`reset --graceful=false --wait=false ${at}`);
  await until(() => expect(machine.stage).toBe('off'));
  expect(platform.node(machine).erased).toEqual(['DISK']);
  expect(machine.faults.hang).toBe('forever');
});

test('a reset that spares STATE brings the machine back, and an unknown volume is refused', async () => {
  const { talosctl, machine, at } = await start();
  const { bootId } = machine;
  await expect(talosctl(`${WIPE} KUBELET ${at}`)).rejects.toThrow('KUBELET');
  await talosctl(`${WIPE} EPHEMERAL ${at}`);
  await until(() => expect(machine.bootId).not.toBe(bootId));
  expect(machine.stage).toBe('running');
});

test('talosctl lists etcd members on the control plane, and not on a worker', async () => {
  const { talosctl, platform, launch, at } = await start();
  const [first, second] = [await launch({ controlPlane: true }), await launch({ controlPlane: true })];
  const listed = await talosctl(`etcd members -n ${first.address} -e ${second.address}`);
  for (const { id, name } of platform.etcd.members) expect(listed).toMatch(new RegExp(`${id.toString(16)} +${name}`));
  await expect(talosctl(`etcd members ${at}`)).rejects.toThrow('only available on control plane');
});

test('a worker forwards nothing, and a reader resets nothing', async () => {
  const { talosctl, platform, launch, machine, at } = await start();
  await expect(talosctl(`version ${at} -e ${(await launch()).address}`)).rejects.toThrow('no request forwarding');
  await platform.writeTalosconfig({ role: 'os:reader' });
  await expect(talosctl(`${WIPE} STATE ${at}`)).rejects.toThrow('not authorized');
  expect(actionsOf(machine)).toEqual([]);
});
