import { LRUCache } from 'lru-cache';
import { Outage, Refusal } from '../../../model/basics/errors.js';
import type { Machine, Observation } from '../../../model/machine/machine.js';
import { deletesCluster, type Kind } from '../../../model/operation/kinds.js';
import { within } from '../../patience.js';
import { Stage } from '../protos/generated/talos_pb.js';
import { RESOURCES } from '../protos/resources.js';
import { Api } from './api.js';
import type { Connection } from './connection.js';
import { Endpoints } from './endpoints.js';
import { Failure, failed } from './failure.js';
import { Pool } from './pool.js';
import type { Talosconfig } from './talosconfig.js';

/** Together, what a dead machine costs. */
const HEAD_START_MS = 600;
const FORWARD_MS = 1400;
/** How long endpoints are spared questions about a machine that could be dialled until it fell silent. */
const SPARED_MS = 5000;
const MOST_MACHINES = 50_000;

export interface Found {
  observed: Observation;
  /** The way by which this very machine answered. */
  api?: Api;
}

interface Identity {
  uuid: string;
  bootId?: string;
}

/** Finds out what is at a machine's address: directly, or else through an endpoint. */
export class Finder {
  readonly endpoints: Endpoints;
  readonly #pool: Pool;
  /** Apart, so that endpoints never wait their turn behind machines. */
  readonly #endpointPool: Pool;
  /** A connection does not outlive a boot, so what it said once holds for as long as it answers. */
  readonly #identities = new WeakMap<Connection, Promise<Identity>>();
  /** Addresses that have answered directly, and until when no endpoint is asked about them. */
  readonly #dialled = new LRUCache<string, number>({ max: MOST_MACHINES });

  constructor(
    readonly config: Talosconfig,
    private readonly port: number,
  ) {
    this.#pool = new Pool(config);
    this.#endpointPool = new Pool(config);
    this.endpoints = new Endpoints(config, this.#endpointPool);
  }

  /** With `preferDirect`, an answer through an endpoint is given only once dialling has failed for good. */
  async find(machine: Machine, options: { kind?: Kind; preferDirect?: boolean } = {}): Promise<Found> {
    const { address } = machine;
    if (!address) throw new Refusal(`${machine.name} has no InternalIP address at which to ask Talos.`);

    const [began, at] = [performance.now(), { host: address, port: this.port }];
    const direct = this.#dial(machine, address);
    // In a crowd each answer takes long. Asking an endpoint too would double the work, so one that is answering has time.
    const paused = (): boolean =>
      this.#pool.queues(at) || this.#pool.hasHeard(at, Math.max(began, performance.now() - HEAD_START_MS));
    const tooSlow = (): Failure => new Failure('lost', `${address} did not answer in time`);
    const early = await within(HEAD_START_MS, direct, tooSlow, paused);
    if (!(early instanceof Failure)) return early;

    const slow = within(FORWARD_MS, direct, () => early, paused);
    const forwarded = this.#forward(machine, address, early, options.kind);
    const orForwarded = (late: Found | Failure): Found | Promise<Found> => (late instanceof Failure ? forwarded : late);
    const found = await Promise.race([forwarded, slow.then(orForwarded)]).catch(() => undefined);
    if (found?.api && !(found.api.node && options.preferDirect)) return found;
    // An endpoint gives up on maintenance mode at once, while the dial may only be slow.
    return (found?.api ? direct : slow).then(orForwarded);
  }

  /** For a command: the machine itself answers, or this throws. */
  async reach(machine: Machine): Promise<Required<Found>> {
    const { observed, api } = await this.find(machine);
    if (api) return { observed, api };
    const detail = 'detail' in observed ? observed.detail : observed.state;
    if (observed.state === 'stranger') throw new Refusal(`Nothing was sent to ${machine.name}: ${detail}.`);
    throw new Outage(`${machine.name} cannot be asked: ${detail}.`);
  }

  uuidAt(host: string): Promise<string> {
    return this.#pool.read({ host, port: this.port }, (connection) => new Api(connection, this.config.key).uuid());
  }

  leave({ address }: Machine): void {
    if (address) this.#pool.leave({ host: address, port: this.port });
  }

  close(): void {
    this.#pool.close();
    this.#endpointPool.close();
  }

  async #dial(machine: Machine, host: string): Promise<Found | Failure> {
    try {
      return await this.#pool.read({ host, port: this.port }, async (connection) => {
        const api = new Api(connection, this.config.key);
        const found = await look(machine, api, () => this.#identityBehind(api));
        this.#dialled.set(host, 0);
        return found;
      });
    } catch (error) {
      if (failed(error, 'lost', 'untrusted')) return error;
      throw error;
    }
  }

  #identityBehind(api: Api): Promise<Identity> {
    const identity = this.#identities.get(api.connection) ?? identify(api);
    this.#identities.set(api.connection, identity);
    identity.catch(() => this.#identities.delete(api.connection));
    return identity;
  }

  async #forward(machine: Machine, address: string, direct: Failure, kind?: Kind): Promise<Found> {
    const state = direct.reason === 'untrusted' ? 'stranger' : 'silent';
    const unanswered: Found = { observed: { state, detail: direct.message } };
    try {
      if ((this.#dialled.get(address) ?? 0) > performance.now()) {
        await this.endpoints.answering();
        return unanswered;
      }
      const found = await this.endpoints.forward(address, (api) => look(machine, api, () => identify(api)));
      this.#dialled.delete(address);
      return found;
    } catch (error) {
      // Deleting a cluster takes its endpoints down.
      if (error instanceof Outage && deletesCluster(kind)) return unanswered;
      if (!failed(error, 'lost')) throw error;
      if (this.#dialled.has(address)) this.#dialled.set(address, performance.now() + SPARED_MS);
      return unanswered;
    }
  }
}

async function identify(api: Api): Promise<Identity> {
  // Through an endpoint the machine is mostly down, and one call shows that.
  if (api.node) return { uuid: await api.uuid(FORWARD_MS), bootId: await api.bootId() };
  const [uuid, bootId] = await Promise.all([api.uuid(), api.connection.maintenance ? undefined : api.bootId()]);
  return { uuid, bootId };
}

const unsent = new WeakMap<Connection, Promise<Stage>>();

/** Those who ask a machine at the same moment share one call. None joins a call that has been sent. */
function stageOf(api: Api): Promise<Stage> {
  const read = async (): Promise<Stage> => (await api.get(RESOURCES.status)).stage;
  if (api.node) return read();
  const stage =
    unsent.get(api.connection) ??
    Promise.resolve()
      .then(() => unsent.delete(api.connection))
      .then(read);
  unsent.set(api.connection, stage);
  return stage;
}

async function look(machine: Machine, api: Api, identity: () => Promise<Identity>): Promise<Found> {
  try {
    const { uuid, bootId } = await identity();
    // Read last, and every time: it is the freshest word before a command, and shows that the identity still holds.
    const stage = await stageOf(api);
    if (uuid !== machine.systemUuid) {
      const detail = `the machine at ${machine.address} has the UUID ${uuid || '(none)'}, not ${machine.systemUuid}`;
      return { observed: { state: 'stranger', detail } };
    }
    const { maintenance } = api.connection;
    if (maintenance && stage === Stage.MAINTENANCE) return { observed: { state: 'released' }, api };
    // It stays in BOOTING for as long as any service does not come up, and takes a reboot or a reset there too.
    const runs = !maintenance && (stage === Stage.RUNNING || stage === Stage.BOOTING);
    if (runs) return { observed: { state: 'running', bootId }, api };
    const name = (Stage[stage] ?? String(stage)).toLowerCase().replace('_', ' ');
    return { observed: { state: 'busy', detail: `Talos is in the stage "${name}"` }, api };
  } catch (error) {
    // Early in a boot, the API is up before the resources are.
    if (failed(error, 'rejected')) throw new Outage(`${machine.name} cannot say how it is: ${error.message}.`);
    throw error;
  }
}
