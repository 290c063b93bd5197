import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import type { SimulatedMachine } from '../machine.js';
import type { Platform, StartPlatform } from '../platform.js';
import { type HttpReply, type HttpRequest, serveHttp } from '../serve-http.js';

export interface WebhookPlatform extends Platform {
  /** Every command that it got, repeats included. */
  readonly commands: HttpRequest[];
  /** Answers in its place, where this gives a reply. */
  intercept?(request: HttpRequest): HttpReply | undefined;
}

const ROUTE = /^\/hooks\/machines\/(?<id>[^/]+)(\/(?<action>release|reboot|join|power-off|upgrade))?$/;
const newSecret = (): string => `whsec_${randomBytes(32).toString('base64')}`;

/** An in-house machine manager, as the webhook driver expects one. */
export const startWebhook: StartPlatform<WebhookPlatform> = async ({ dir }) => {
  const secret = newSecret();
  const secretFile = join(dir, 'webhook.secret');
  await writeFile(secretFile, `${secret}\n`, { mode: 0o600 });
  const machines = new Map<string, SimulatedMachine>();
  const gone = new Set<string>();
  const [carriedOut, installed] = [new Set<string>(), new Set<string>()];
  let trouble: Parameters<Platform['setTrouble']>[0];

  function answer(request: HttpRequest): HttpReply {
    const { method, url, headers, body } = request;
    if (method === 'POST') platform.commands.push(request);
    if (trouble === 'outage') return { status: 503, body: 'no healthy upstream' };
    if (trouble === 'throttling') return { status: 429, headers: { 'retry-after': '1' }, body: 'Slow down.' };
    try {
      const verifier = new Webhook(trouble === 'bad-credentials' ? newSecret() : secret);
      verifier.verify(body, headers as Record<string, string>, { jsonParse: false });
    } catch {
      return { status: 401, body: 'Bad signature.' };
    }
    const intercepted = platform.intercept?.(request);
    if (intercepted) return intercepted;

    const { id = '', action } = ROUTE.exec(url.pathname)?.groups ?? {};
    const machine = machines.get(id);
    if (!machine) return { status: gone.has(id) ? 410 : 404 };
    if (method === 'GET' && !action) return { status: 200, body: reportOn(machine) };
    if (method !== 'POST' || !action || !headers['idempotency-key']) return { status: 400 };
    const key = `${url.pathname} ${headers['idempotency-key']}`;
    if (!carriedOut.has(key)) {
      if (action === 'join' && !['maintenance', 'off'].includes(machine.stage)) return { status: 409, body: 'In use.' };
      if (action === 'upgrade' && !installed.has(key)) {
        machine.install({ kubeletVersion: JSON.parse(body).version });
        installed.add(key);
      }
      carryOut(machine, action);
      // A call that the machine dropped has not been carried out, so its repeat is no duplicate.
      if (machine.log.at(-1)?.action !== 'dropped') carriedOut.add(key);
    }
    return machine.losesReply() ? 'drop' : { status: 202 };
  }

  const server = await serveHttp(answer);
  const platform: WebhookPlatform = {
    config: { machines: { driver: 'webhook', url: `${server.url}/hooks`, secretFile } },
    commands: [],
    async add(machine) {
      machines.set(machine.uuid, machine);
    },
    async remove(machine) {
      machines.delete(machine.uuid);
      gone.add(machine.uuid);
    },
    setTrouble(next) {
      trouble = next;
    },
    stop: server.stop,
  };
  return platform;
};

function reportOn({ stage, bootId, faults, log, kubeletVersion }: SimulatedMachine): object {
  if (stage === 'off') return { state: 'off' };
  if (stage === 'terminated') return { state: 'released' };
  if (faults.apiSilent || (stage === 'down' && log.at(-1)?.action === 'died')) {
    return { state: 'silent', detail: 'Its agent has stopped reporting.' };
  }
  if (stage === 'running') return { state: 'running', bootId, version: kubeletVersion };
  return { state: stage === 'maintenance' ? 'released' : 'busy', bootId: null };
}

function carryOut(machine: SimulatedMachine, action: string): void {
  if (action === 'release') machine.reset();
  else if (action === 'reboot' || action === 'upgrade') machine.reboot();
  else if (action === 'power-off') machine.powerOff();
  else if (machine.stage === 'off') machine.powerOn();
  else machine.join();
}
