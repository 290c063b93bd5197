import { readFileSync } from 'node:fs';
import { Metadata, status } from '@grpc/grpc-js';
import { readKey } from 'openpgp';
import { expect, test } from 'vitest';
import { Signatures } from '../../sandbox/omni/signature.js';

const { publicKey, calls } = JSON.parse(
  readFileSync(new URL('../fixtures/omni-signed-calls.json', import.meta.url), 'utf8'),
);
const account = { key: await readKey({ armoredKey: publicKey }) };
const [version, reboot] = calls;

function signer({ path, metadata }, changes = {}, secondsLater = 0) {
  const signatures = new Signatures();
  signatures.accounts.set(account.key.getFingerprint(), account);
  const headers = new Metadata();
  for (const [name, values] of Object.entries({ ...metadata, ...changes }))
    for (const value of values) headers.add(name, value);
  return signatures.signer(path, headers, (Number(metadata['x-sidero-timestamp'][0]) + secondsLater) * 1000);
}

test.each(calls)('the simulated Omni accepts $path as the real talosctl signed it', async (call) => {
  for (const seconds of [0, 300, -300]) expect(await signer(call, {}, seconds)).toBe(account);
});

const payload = reboot.metadata['x-sidero-payload'][0];
test.each([
  ['for another method', { ...reboot, path: version.path }, {}, 0],
  ['for another machine', reboot, { nodes: ['other'] }, 0],
  ['with a header that it does not cover', reboot, { cluster: ['other'] }, 0],
  [
    'with its payload changed to match',
    reboot,
    { context: ['prod'], 'x-sidero-payload': [payload.replace('demo', 'prod')] },
    0,
  ],
  ["with another call's signature", reboot, { 'x-sidero-signature': version.metadata['x-sidero-signature'] }, 0],
  ['without a signature', reboot, { 'x-sidero-signature': [] }, 0],
  ['more than five minutes late', reboot, {}, 301],
  ['more than five minutes early', reboot, {}, -301],
])('it refuses that call %s', async (_, call, changes, seconds) => {
  await expect(signer(call, changes, seconds)).rejects.toMatchObject({ code: status.UNAUTHENTICATED });
});
