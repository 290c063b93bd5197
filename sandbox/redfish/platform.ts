import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { nextAddress } from '../addresses.js';
import type { SimulatedMachine } from '../machine.js';
import type { Platform, PlatformContext, StartPlatform } from '../platform.js';
import { type Certificate, type HttpReply, type HttpRequest, type HttpServer, serveHttp } from '../serve-http.js';
import { redfishError, SimulatedBmc } from './bmc.js';
import { USERNAME } from './resources.js';
import { VENDORS, type VendorName } from './vendors.js';

export interface Bmcs extends Platform {
  /** A machine's BMC: its `faults`, its `led`, and the `requests` and `commands` that it got. */
  bmcOf(machine: SimulatedMachine): SimulatedBmc;
}

interface Options {
  /** Serves https with this certificate, all on 127.0.0.1. */
  tls?: Certificate;
  /** The BMCs are the machines' only management API, so they are the `machines` driver and follow `apiSilent`. */
  alone?: boolean;
}

const VENDOR_NAMES = Object.keys(VENDORS) as VendorName[];

/** One BMC for each machine, on an address of its own, with the vendors in turn. */
export async function startBmcs({ dir }: PlatformContext, { tls, alone }: Options = {}): Promise<Bmcs> {
  const password = randomUUID();
  const passwordFile = join(dir, 'bmc.password');
  await writeFile(passwordFile, `${password}\n`, { mode: 0o600 });
  const bmcs = new Map<SimulatedMachine, SimulatedBmc>();
  const servers = new Map<SimulatedMachine, HttpServer>();
  let trouble: Parameters<Platform['setTrouble']>[0];

  function answer(machine: SimulatedMachine, bmc: SimulatedBmc, request: HttpRequest): HttpReply {
    bmc.note(request);
    if (alone && machine.faults.apiSilent) return 'drop';
    if (trouble === 'outage') return { status: 502, body: '<html>Bad Gateway</html>' };
    if (trouble === 'throttling') {
      return redfishError(503, { MessageId: 'Base.1.12.ServiceTemporarilyUnavailable' }, { 'retry-after': '1' });
    }
    return bmc.answer(request, trouble === 'bad-credentials' ? 'changed' : password);
  }

  async function remove(machine: SimulatedMachine): Promise<void> {
    const server = servers.get(machine);
    servers.delete(machine);
    await server?.stop();
  }

  return {
    config: {
      ...(alone && { machines: { driver: 'redfish' } }),
      power: { driver: 'redfish', username: USERNAME, passwordFile, allow: ['127.0.0.0/8'], insecure: !tls },
    },
    async add(machine) {
      const bmc = new SimulatedBmc(machine, VENDOR_NAMES[bmcs.size % VENDOR_NAMES.length] ?? 'dell');
      bmcs.set(machine, bmc);
      const host = tls ? undefined : nextAddress();
      const server = await serveHttp((request) => answer(machine, bmc, request), { host, tls });
      servers.set(machine, server);
      bmc.url = server.url;
      machine.annotations['slipway/bmc'] = server.url;
    },
    remove,
    bmcOf(machine) {
      const bmc = bmcs.get(machine);
      if (!bmc) throw new Error(`${machine.name} was never given a BMC.`);
      return bmc;
    },
    setTrouble(next) {
      trouble = next;
    },
    async stop() {
      await Promise.all([...servers.keys()].map(remove));
    },
  };
}

/** Bare metal with nothing but BMCs: it gives both the `machines` and the `power` block. */
export const startRedfish: StartPlatform<Bmcs> = (context) => startBmcs(context, { alone: true });
