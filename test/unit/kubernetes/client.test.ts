import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isBusy } from '../../../activities/admission/load.js';
import { KubeClient, KubeError } from '../../../adapters/kubernetes/client.js';
import { pauseAfter } from '../../../adapters/kubernetes/mirror.js';
import { proxyFor } from '../../../adapters/kubernetes/proxy.js';
import { loadKubeconfig } from '../../../config/kubeconfig.js';
import { folderWith } from '../../support/files.js';

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

function clientOf(server, { plugin, timeoutMs } = {}) {
  const user = plugin ? '{ exec: { apiVersion: client.authentication.k8s.io/v1, command: ./login } }' : '{}';
  const at = folderWith({
    login: `#!/bin/sh\ncd "$(dirname "$0")"\n${plugin}\n`,
    k: `
clusters: [{ name: c, cluster: { server: "${server}", insecure-skip-tls-verify: true } }]
users: [{ name: u, user: ${user} }]
contexts: [{ name: x, context: { cluster: c, user: u } }]
current-context: x`,
  });
  return { at, client: new KubeClient(loadKubeconfig([at('k')], undefined, timeoutMs)) };
}

test('a credential plugin that hangs is ended, and named', async () => {
  const { client } = clientOf('https://127.0.0.1:1', { plugin: 'exec sleep 600', timeoutMs: 100 });
  await expect(client.call('GET', '/version')).rejects.toThrow(/credential plugin \S+login gave no answer/);
});

test('a credential plugin is asked again when its token is turned down, and only then', async () => {
  let good = 'Bearer token-1';
  const server = await listening(
    createServer(({ headers }, response) => response.writeHead(headers.authorization === good ? 200 : 401).end('{}')),
  );
  const plugin = 'echo >> runs; echo "{\\"status\\":{\\"token\\":\\"token-$(wc -l < runs)\\"}}"';
  const { at, client } = clientOf(server, { plugin });
  await client.call('GET', '/version');
  await client.call('GET', '/version');
  expect(readFileSync(at('runs'), 'utf8')).toHaveLength(1);

  good = 'Bearer token-2';
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 20_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect(await Promise.all([client.call('GET', '/version'), client.call('GET', '/version')])).toEqual([{}, {}]);
  expect(readFileSync(at('runs'), 'utf8')).toHaveLength(2);
});

test('calls go through HTTPS_PROXY', async () => {
  const asked = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    asked.push(url);
    socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
  });
  for (const name of ['NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
  vi.stubEnv('HTTPS_PROXY', await listening(proxy));
  onTestFinished(() => void vi.unstubAllEnvs());

  await expect(clientOf('https://api.invalid:6443').client.call('GET', '/version')).rejects.toThrow();
  expect(asked).toEqual(['api.invalid:6443']);
});

test.each([
  ['https://api.example.com', '', true],
  ['https://api.example.com', 'other.org, example.com', false],
  ['https://api.example.com', '.example.com', false],
  ['https://api.example.com', 'ample.com', true],
  ['https://api.example.com:6443', 'api.example.com:443', true],
  ['https://10.1.2.3:6443', '10.0.0.0/8', false],
  ['https://11.1.2.3:6443', '10.0.0.0/8', true],
  ['https://api.example.com', '*', false],
  ['https://127.0.0.1:6443', '', false],
  ['http://api.example.com', '', false],
])('%s with NO_PROXY=%s uses the proxy: %s', (server, exempt, used) => {
  const proxy = proxyFor(new URL(server), { https_proxy: 'proxy.invalid:3128', NO_PROXY: exempt });
  expect(proxy).toBe(used ? 'http://proxy.invalid:3128' : undefined);
});

test('a watch that is throttled lists ever more rarely, and no sooner than the server asks', () => {
  const throttled = (retryAfterMs) => new KubeError(429, { code: 429 }, retryAfterMs);
  const seconds = [1, 2, 3, 4, 5, 6, 7].map((refusals) => pauseAfter(throttled(), refusals) / 1000);
  expect(seconds).toEqual([1, 2, 4, 8, 16, 30, 30]);
  expect(pauseAfter(throttled(9000), 1)).toBe(9000);
  expect(pauseAfter(new Error('the connection broke'), 7)).toBe(1000);
  expect(pauseAfter(new KubeError(410, { code: 410 }), 1)).toBe(0);
});

test('a worker counts as busy while calls wait their turn at a slow API server', async () => {
  const idle = vi.spyOn(performance, 'eventLoopUtilization').mockReturnValue({ idle: 1, active: 0, utilization: 0 });
  onTestFinished(() => idle.mockRestore());
  const { client: kube } = clientOf(await listening(createServer(() => {})));
  const call = () => void kube.get('/version').catch(() => {});

  for (let sent = 0; sent < 32; sent++) call();
  expect(await isBusy({ kube })).toBe(false);
  call();
  expect(await isBusy({ kube })).toBe(true);
});
