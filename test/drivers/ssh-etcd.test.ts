import { describe, expect, test } from 'vitest';
import { Outage } from '../../model/basics/errors.js';
import { LAYOUTS, SERVER_TOKEN } from '../../sandbox/ssh/layouts.js';
import { signal } from './alone.js';
import { pinned, until } from './conformance.js';
import { needPrograms, SSH_PROGRAMS } from './programs.js';
import { startSshWorld } from './ssh-world.js';

needPrograms(...SSH_PROGRAMS, 'curl');

describe.each(['kubeadm', 'k3s', 'rke2'] as const)('the etcd of %s', (distribution) => {
  test('is read, handed over, saved, left and joined again', async () => {
    const world = await startSshWorld({ distribution });
    const { driver, platform } = world;
    const { etcd } = driver;
    const machines = [];
    for (const name of ['cp1', 'cp2', 'cp3'])
      machines.push(await world.launch({ name, controlPlane: true, bootMs: 200 }));
    const peers = machines.map(pinned);
    const healthy = (names) =>
      until(async () => {
        const members = await etcd.members(peers, { signal });
        expect(
          members
            .filter(({ healthy }) => healthy)
            .map(({ name }) => name)
            .sort(),
        ).toEqual(names);
        expect(members.filter(({ leader, healthy }) => leader && healthy)).toHaveLength(1);
        return members;
      });
    const leader = (await healthy(['cp1', 'cp2', 'cp3'])).find(({ leader }) => leader);
    const machine = machines.find(({ name }) => name === leader.name);
    const others = machines.filter((other) => other !== machine);
    const prepared = await world.prepare(machine, 'recycle');
    expect(leader.addresses).toEqual([machine.address]);
    expect((await world.check('recycle', peers)).blockers).toEqual([]);

    const chunks = [];
    for await (const chunk of etcd.snapshot(peers, { signal })) chunks.push(chunk);
    // The magic number of a bbolt file.
    expect(Buffer.concat(chunks).readUInt32LE(16)).toBe(0xed0cdaed);

    await etcd.handOver(prepared.target, { signal });
    await until(async () =>
      expect((await etcd.members(peers, { signal })).find(({ leader }) => leader).name).not.toBe(machine.name),
    );
    await etcd.leave(prepared.target, { signal }).catch((error) => expect(error).toBeInstanceOf(Outage));
    expect(await healthy(others.map(({ name }) => name))).toHaveLength(2);
    const root = platform.rootOf(machine);
    const unit = LAYOUTS[distribution].unitOf(true);
    expect(root.has(`/run/systemd/system/${unit}.d/slipway.conf`)).toBe(distribution !== 'kubeadm');

    await world.release(prepared);
    expect([`${LAYOUTS[distribution].etcd.data}/member`, LAYOUTS[distribution].etcd.key].filter(root.has)).toEqual([]);
    // What a join leaves that was cut short.
    if (distribution === 'kubeadm') await platform.etcd.add(root);
    expect(await world.rejoin(prepared)).toMatchObject({ state: 'running', failure: undefined });
    expect(await healthy(['cp1', 'cp2', 'cp3'])).toHaveLength(3);
    expect(platform.joinedWith.get(machine.uuid)).toMatchObject(
      distribution === 'kubeadm'
        ? { controlPlane: { localAPIEndpoint: { advertiseAddress: machine.address, bindPort: 6444 } } }
        : {
            token: SERVER_TOKEN,
            server: expect.stringMatching(distribution === 'k3s' ? /^https:\/\/127.*:6443$/ : /:9345$/),
          },
    );

    const [dead, survivor] = others;
    dead.die();
    const { id } = (await healthy([machine.name, survivor.name].sort())).find(({ name }) => name === dead.name);
    for (const _ of ['once', 'again']) await etcd.remove(id, pinned(survivor), { signal });
    expect(await etcd.members(peers, { signal })).toHaveLength(2);
  });
});

test('a control-plane machine that runs no etcd is refused, and a snapshot that breaks off is no snapshot', async () => {
  const world = await startSshWorld();
  const machine = await world.launch({ controlPlane: true });
  const root = world.platform.rootOf(machine);
  root.write('/local/bin/curl', '#!/bin/sh\n/usr/bin/curl "$@" | head -c 20000\n', 0o755);
  const take = async () => {
    for await (const _ of world.driver.etcd.snapshot([pinned(machine)], { signal }));
  };
  await expect(take()).rejects.toThrow('broke off');
  root.remove('/etc/kubernetes/manifests/etcd.yaml');
  expect((await world.check('reboot', [pinned(machine)])).blockers).toMatchObject([
    { detail: expect.stringContaining('runs no etcd') },
  ]);
});
