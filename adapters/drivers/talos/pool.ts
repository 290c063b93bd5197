import pLimit from 'p-limit';
import { within } from '../../patience.js';
import { type Connection, dial } from './connection.js';
import { Failure, failed } from './failure.js';
import { type Address, nameOf, type Talosconfig } from './talosconfig.js';

const AT_ONCE = 48;
/** How long a machine that says nothing may keep the others waiting. */
const HANDSHAKE_TURN_MS = 1000;
const READ_TURN_MS = 200;
const IDLE_MS = 60_000;
/** A connection takes 100 kB. Beyond this many, one that is idle closes sooner. */
const CROWD = { size: 250, idleMs: 15_000, doneMs: 1000 };

/** One connection per address. A failure is not remembered, so a machine that is back is seen at the next look. */
export class Pool {
  readonly #open = new Map<string, Connection>();
  readonly #dialling = new Map<string, Promise<Connection>>();
  readonly #limit = pLimit(AT_ONCE);
  readonly #queued = new Map<string, number>();
  #closed = false;

  constructor(private readonly config: Talosconfig) {}

  /** Runs `read` twice if the connection turns out to be left over from an earlier boot, so it must change nothing. */
  async read<T>(address: Address, read: (connection: Connection) => Promise<T>): Promise<T> {
    const name = nameOf(address);
    const kept = this.#open.get(name);
    if (kept?.open) {
      try {
        return await this.#inTurn(name, READ_TURN_MS, () => read(kept));
      } catch (error) {
        if (!failed(error, 'lost') || kept.open) throw error;
      }
    }
    return read(await (this.#dialling.get(name) ?? this.#dial(name, address)));
  }

  /** True while it is Slipway that keeps this address waiting. */
  queues(address: Address): boolean {
    return this.#queued.has(nameOf(address));
  }

  hasHeard(address: Address, since: number): boolean {
    return (this.#open.get(nameOf(address))?.heardAt ?? 0) > since;
  }

  /** Nothing more will be asked there for some time. */
  leave(address: Address): void {
    if (this.#open.size > CROWD.size) this.#open.get(nameOf(address))?.closeUnlessUsedIn(CROWD.doneMs);
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#open.values()) connection.close();
  }

  /** Thousands of exchanges begun together would all time out together, and then all begin again. */
  #inTurn<T>(name: string, turnMs: number, work: () => Promise<T>): Promise<T> {
    this.#queued.set(name, (this.#queued.get(name) ?? 0) + 1);
    return new Promise((resolve, reject) => {
      void this.#limit(() => {
        const others = (this.#queued.get(name) ?? 0) - 1;
        if (others > 0) this.#queued.set(name, others);
        else this.#queued.delete(name);
        return within(turnMs, work().then(resolve, reject), () => {});
      });
    });
  }

  async #dial(name: string, address: Address): Promise<Connection> {
    if (this.#closed) throw new Failure('lost', 'Slipway is shutting down');
    const current = this.#open.get(name);
    if (current?.open) return current;
    const dialling = dial(address, this.config, (work) => this.#inTurn(name, HANDSHAKE_TURN_MS, work));
    this.#dialling.set(name, dialling);
    const connection = await dialling.finally(() => this.#dialling.delete(name));
    connection.closeWhenIdleFor(this.#open.size < CROWD.size ? IDLE_MS : CROWD.idleMs);
    this.#open.set(name, connection);
    connection.onClose(() => {
      if (this.#open.get(name) === connection) this.#open.delete(name);
    });
    if (this.#closed) connection.close();
    return connection;
  }
}
