/** Each driver reads a running machine through its simulator, and one of the replies is damaged on the way. */
import { writeFileSync } from 'node:fs';
import { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { Server } from '@grpc/grpc-js';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { aws } from '../../adapters/drivers/aws/index.js';
import { omni } from '../../adapters/drivers/omni/driver.js';
import { Connections } from '../../adapters/drivers/ssh/connections.js';
import { failureIn } from '../../adapters/drivers/ssh/failure.js';
import { talos } from '../../adapters/drivers/talos/driver.js';
import { webhook } from '../../adapters/drivers/webhook/index.js';
import { createPower, powerSettings } from '../../adapters/power/registry.js';
import { isCallFailure } from '../../model/basics/errors.js';
import { startAws } from '../../sandbox/aws/platform.js';
import { startOmni } from '../../sandbox/omni/platform.js';
import { startRedfish } from '../../sandbox/redfish/platform.js';
import { startTalos } from '../../sandbox/talos/platform.js';
import { startWebhook } from '../../sandbox/webhook/platform.js';
import { byteDamage, jsonDamage, withByteDamage, withJsonDamage } from '../support/damage.js';
import { contextFor, planning, signal, startAlone, tempDir } from './alone.js';
import { pinned, startDriver } from './conformance.js';
import { needPrograms, SSH_PROGRAMS } from './programs.js';
import { startSshWorld } from './ssh-world.js';

needPrograms(...SSH_PROGRAMS, 'curl');

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

/** Every reply passes through it. It spoils the one whose turn has come. */
function wire(spoil) {
  const line = { seen: 0, turn: undefined, damage: undefined };
  return Object.assign(line, { carry: (reply) => (line.seen++ === line.turn ? spoil(reply, line.damage) : reply) });
}

function tapHttp(spoil) {
  const line = wire(spoil);
  const { end } = ServerResponse.prototype;
  vi.spyOn(ServerResponse.prototype, 'end').mockImplementation(function (body) {
    return end.call(this, body && line.carry(body));
  });
  return line;
}

const tapJson = () => tapHttp((body, damage) => withJsonDamage(JSON.parse(body), damage));

function tapGrpc() {
  const line = wire(withByteDamage);
  const { register } = Server.prototype;
  vi.spyOn(Server.prototype, 'register').mockImplementation(function (name, handler, serialize, ...rest) {
    return register.call(this, name, handler, (reply) => line.carry(serialize(reply)), ...rest);
  });
  return line;
}

/** Each read ends with an answer or with a foreseen failure. Resolves with the answers, by the name of the read. */
async function survive(line, damage, reads, numRuns) {
  const answers = {};
  let failures = 0;
  for (const [name, read] of Object.entries(reads)) {
    answers[name] = [];
    // The first may open a connection or find a link, which those after it need not.
    for (const _ of ['first', 'again']) {
      Object.assign(line, { seen: 0, turn: undefined });
      await read();
    }
    expect(line.seen, `the replies to ${name}`).toBeGreaterThan(0);
    const turns = fc.noBias(fc.nat({ max: line.seen - 1 }));
    const property = fc.asyncProperty(turns, damage, async (turn, damage) => {
      Object.assign(line, { seen: 0, turn, damage });
      try {
        answers[name].push(await read());
      } catch (error) {
        if (!isCallFailure(error)) throw new Error(`${name} crashed`, { cause: error });
        failures++;
      }
    });
    await fc.assert(property, { seed: 1, numRuns, endOnFailure: true });
  }
  expect(failures, 'reads that noticed the damage').toBeGreaterThan(0);
  return answers;
}

const outStatesIn = (observations) => observations.filter(({ state }) => state === 'released' || state === 'off');

async function readsOf(subject, spec = {}) {
  const { driver, launch } = await startDriver(subject);
  const machine = pinned(await launch(spec));
  const reads = {
    observe: () => driver.observe(machine, { signal }),
    check: () => driver.check('recycle', [machine], planning),
  };
  return { driver, machine, reads };
}

test('webhook', async () => {
  const line = tapJson();
  const { reads } = await readsOf({ startPlatform: startWebhook, driver: webhook });
  expect(outStatesIn((await survive(line, jsonDamage, reads, 150)).observe)).toEqual([]);
});

test('redfish', async () => {
  const line = tapJson();
  const { platform, launch } = await startAlone(startRedfish);
  const machine = pinned(await launch());
  const power = createPower(powerSettings.parse(platform.config.power), contextFor('power'));
  const reads = Object.fromEntries(
    ['read', 'check', 'report'].map((name) => [name, () => power[name](machine, signal)]),
  );
  expect((await survive(line, jsonDamage, reads, 150)).read).not.toContain('off');
});

// These two drivers space their reads out, so they get few runs.
test('aws', async () => {
  const line = tapHttp(withByteDamage);
  const { reads } = await readsOf({ startPlatform: startAws, driver: aws });
  expect(outStatesIn((await survive(line, byteDamage, reads, 15)).observe)).toEqual([]);
});

test('omni', async () => {
  const line = tapGrpc();
  const { reads } = await readsOf({ startPlatform: startOmni, driver: omni });
  await survive(line, byteDamage, reads, 30);
});

test('talos', async () => {
  const line = tapGrpc();
  const { driver, machine, reads } = await readsOf(
    { startPlatform: startTalos, driver: talos },
    { controlPlane: true },
  );
  const backup = () => driver.backup(machine, { signal });
  const members = () => driver.etcd.members([machine], { signal });
  const { observe } = await survive(line, byteDamage, { ...reads, backup, members }, 150);
  expect(outStatesIn(observe)).toEqual([]);
});

test('ssh', async () => {
  const line = wire(({ status, lines }, damage) => {
    // etcd's reply is one of the lines, and most damage to its base64 would go unread.
    const inner = (text) => `body=${withByteDamage(Buffer.from(text.slice(5), 'base64'), damage).toString('base64')}`;
    return lines.some((text) => text.startsWith('body='))
      ? { status, lines: lines.map((text) => (text.startsWith('body=') ? inner(text) : text)) }
      : { status, lines: withByteDamage(lines.join('\n'), damage).toString().split('\n') };
  });
  const { ask } = Connections.prototype;
  vi.spyOn(Connections.prototype, 'ask').mockImplementation(function (...args) {
    return ask.apply(this, args).then(line.carry);
  });
  const { driver, launch } = await startSshWorld();
  const machine = pinned(await launch({ controlPlane: true }));
  const reads = {
    observe: () => driver.observe(machine, { signal }),
    check: () => driver.check('recycle', [machine], planning),
    members: () => driver.etcd.members([machine], { signal }),
  };
  expect(outStatesIn((await survive(line, byteDamage, reads, 40)).observe)).toEqual([]);
});

test("ssh's own last words", () => {
  const words = fc.constantFrom(
    'debug1: Connecting to w1 [10.0.0.1] port 22.\r\nssh: connect to host w1 port 22: Connection refused\r\n',
    'Host key for w1 has changed\r\nHost key verification failed.\r\n',
    'debug1: Executing proxy command\r\nchannel 0: open failed: connect failed\r\n',
    'slipway@w1: Permission denied (publickey).\r\n',
  );
  const property = fc.property(words, byteDamage, (whole, damage) => {
    const failure = failureIn(withByteDamage(whole, damage).toString(), 'w1:22', String);
    expect([isCallFailure(failure), failure.message]).toEqual([true, expect.stringMatching(/^\P{Cc}*w1:22\P{Cc}*$/u)]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('ipmi', async () => {
  const dir = tempDir();
  const machine = { name: 'w1', systemUuid: '00112233-4455-6677-8899-aabbccddeeff', bmc: 'ipmi://127.0.0.1' };
  const printed = {
    '0x37': ' 00 11 22 33 44 55 66 77 88 99 aa bb cc dd ee ff\n',
    status: 'System Power         : on\nPower Overload       : false\nDrive\tFault          : true\n',
    10: '   1 | 01/02/2026 | 03:04:05 | Memory #0x01 | Uncorrectable ECC | Asserted\n',
  };
  writeFileSync(join(dir, 'ipmitool'), `#!/bin/sh\nfor last; do :; done\ncat ${dir}/$last\n`, { mode: 0o755 });
  writeFileSync(join(dir, 'password'), 'secret');
  vi.stubEnv('PATH', `${dir}:${process.env.PATH}`);
  const settings = { driver: 'ipmi', username: 'op', passwordFile: join(dir, 'password'), allow: ['127.0.0.1'] };
  const power = createPower(powerSettings.parse(settings), contextFor('power'));
  const line = wire(withByteDamage);
  const reading = (name) => () => {
    for (const [last, text] of Object.entries(printed)) writeFileSync(join(dir, last), line.carry(text));
    return power[name](machine, signal);
  };
  const { read, report } = await survive(line, byteDamage, { read: reading('read'), report: reading('report') }, 100);
  expect(read).not.toContain('off');
  expect(report.flatMap(({ health, log }) => [health, ...log]).filter((text) => /\p{Cc}/u.test(text))).toEqual([]);
});
