import { type Connection, dial } from './connection.js';
import { Failure, failed } from './failure.js';
import { type Address, nameOf, type Talosconfig } from './talosconfig.js';

/** One connection per address. A failure is not remembered, so a machine that is back is seen at the next look. */
export class Pool {
  readonly #open = new Map<string, Connection>();
  readonly #dialling = new Map<string, Promise<Connection>>();
  #closed = false;

  constructor(private readonly config: Talosconfig) {}

  /** Runs `read` twice if the connection turns out to be left over from an earlier boot, so it must change nothing. */
  async read<T>(address: Address, read: (connection: Connection) => Promise<T>): Promise<T> {
    const name = nameOf(address);
    const kept = this.#open.get(name);
    if (kept?.open) {
      try {
        return await read(kept);
      } catch (error) {
        if (!failed(error, 'lost') || kept.open) throw error;
      }
    }
    return read(await (this.#dialling.get(name) ?? this.#dial(name, address)));
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#open.values()) connection.close();
  }

  async #dial(name: string, address: Address): Promise<Connection> {
    if (this.#closed) throw new Failure('lost', 'Slipway is shutting down');
    const current = this.#open.get(name);
    if (current?.open) return current;
    this.#open.delete(name);
    const dialling = dial(address, this.config);
    this.#dialling.set(name, dialling);
    const connection = await dialling.finally(() => this.#dialling.delete(name));
    this.#open.set(name, connection);
    if (this.#closed) connection.close();
    return connection;
  }
}
