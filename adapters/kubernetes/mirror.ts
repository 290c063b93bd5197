import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Status } from '@kubernetes/client-node';
import { SECOND } from '../../model/basics/duration.js';
import { messageOf, Outage } from '../../model/basics/errors.js';
import { remember } from '../../model/basics/maps.js';
import { type KubeObject, nameOf } from '../../model/cluster/objects.js';
import { hasCode, ignoring, type KubeClient, KubeError, type List } from './client.js';

/** A watch is renewed this often, so that a connection that died without a word is noticed. */
const WATCH_SECONDS = 120;
const LONGEST_PAUSE = 30 * SECOND;
/** How long `catchUp` waits for the next event, and in all. The more objects a list would have, the more a wait is worth. */
const CATCHING_UP = { quietMs: 500, quietMsEach: 0.5, mostMs: 5 * SECOND };

type WatchEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: V1Status };

type KeysOf<T> = (object: T) => string | string[] | undefined;

export interface MirrorOptions<T, Index extends string> {
  indexes?: Record<Index, KeysOf<T>>;
  /** Drops what nobody reads, before the object is kept. */
  slim?: (object: T) => T;
}

/** A list is the dearest call there is, so a server that says no or is overloaded gets them ever more rarely. */
export function pauseAfter(error: unknown, failures: number): number {
  if (!hasCode(error, 401, 403, 404, 429)) return hasCode(error, 410) ? 0 : SECOND;
  return Math.min(Math.max(SECOND * 2 ** (failures - 1), error.retryAfterMs ?? 0), LONGEST_PAUSE);
}

/** A watch-fed copy of one collection. It emits `change` with the new and the old object; either may be missing. */
export class Mirror<T extends KubeObject, Index extends string = never> extends EventEmitter<{
  change: [now: T | undefined, before: T | undefined];
}> {
  readonly #objects = new Map<string, T>();
  readonly #indexes = new Map<string, Map<string, T>>();
  readonly #stop = new AbortController();
  #firstTry?: Promise<void>;
  #trouble?: Error;
  #watching = false;
  #version?: string;
  #heardAt = 0;

  constructor(
    private readonly client: KubeClient,
    private readonly path: string,
    private readonly options: MirrorOptions<T, Index> = {},
  ) {
    super();
    this.setMaxListeners(0);
  }

  /** Starts the watch on first use. Throws while it is broken, since the copy may then be stale. */
  async ready(): Promise<this> {
    this.#firstTry ??= new Promise((tried) => void this.#follow(tried));
    await this.#firstTry;
    if (this.#trouble) throw this.#trouble;
    return this;
  }

  /** As `ready`, but `undefined` where the cluster has no such kind, or does not let Slipway read it. */
  ifReadable(): Promise<this | undefined> {
    return this.ready().catch(ignoring(403, 404));
  }

  get current(): boolean {
    return this.#watching;
  }

  /**
   * Whether the copy now holds every change that was made before this call. A watch is in order, so that is proved
   * by an event which is no older than the server's present version. In a calm cluster none would come, so none is awaited.
   */
  async catchUp(): Promise<boolean> {
    const { quietMs: leastMs, quietMsEach, mostMs } = CATCHING_UP;
    const quietMs = Math.min(Math.max(leastMs, Math.round(this.size * quietMsEach)), mostMs / 2);
    if (Date.now() - this.#heardAt > quietMs) return false;
    const { metadata } = await this.client.get<List<T>>(this.path, { query: { limit: 1 } });
    for (const end = Date.now() + mostMs; this.#watching && Date.now() < end; ) {
      const signal = AbortSignal.timeout(quietMs);
      const event = await once(this, 'change', { signal }).catch(() => undefined);
      if (!event) return false;
      if (Number(this.#version) >= Number(metadata.resourceVersion)) return this.#watching;
    }
    return false;
  }

  /** By `namespace/name`, or by name where there is no namespace. */
  get(name: string): T | undefined {
    return this.#objects.get(name);
  }

  all(): T[] {
    return [...this.#objects.values()];
  }

  get size(): number {
    return this.#objects.size;
  }

  by(index: Index, key: string): T[] {
    return [...(this.#indexes.get(`${index}:${key}`)?.values() ?? [])];
  }

  stop(): void {
    this.#stop.abort();
  }

  async #follow(tried: () => void): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; ) {
      try {
        this.#version ??= await this.#relist();
        const query = {
          watch: true,
          allowWatchBookmarks: true,
          resourceVersion: this.#version,
          timeoutSeconds: WATCH_SECONDS,
        };
        const response = await this.client.open('GET', this.path, { query, signal }, (WATCH_SECONDS + 10) * SECOND);
        this.#trouble = undefined;
        this.#watching = true;
        tried();
        for await (const line of createInterface({ input: response })) {
          const event: WatchEvent<T> = JSON.parse(line);
          if (event.type === 'ERROR') throw new KubeError(event.object.code ?? 500, event.object);
          this.#version = event.object.metadata.resourceVersion;
          failures = 0;
          if (event.type === 'BOOKMARK') continue;
          this.#heardAt = Date.now();
          this.#store(nameOf(event.object), event.type === 'DELETED' ? undefined : this.#slim(event.object));
        }
      } catch (error) {
        this.#watching = false;
        const refused = hasCode(error, 401, 403, 404);
        this.#trouble = refused ? error : new Outage(`cannot watch ${this.path}: ${messageOf(error)}`);
        tried();
        // After a break the copy is only current again once it is listed afresh: a resumed watch never says when it has caught up.
        this.#version = undefined;
        await sleep(pauseAfter(error, ++failures), undefined, { signal }).catch(() => {});
      }
    }
  }

  async #relist(): Promise<string> {
    const list = await this.client.list<T>(this.path, { signal: this.#stop.signal }, (object) => this.#slim(object));
    const listed = new Map(list.items.map((object) => [nameOf(object), object]));
    for (const name of this.#objects.keys()) if (!listed.has(name)) this.#store(name, undefined);
    for (const [name, object] of listed) {
      if (this.get(name)?.metadata.resourceVersion !== object.metadata.resourceVersion) this.#store(name, object);
    }
    return list.metadata.resourceVersion;
  }

  #slim(object: T): T {
    const kept = this.options.slim?.(object) ?? object;
    kept.metadata.managedFields = undefined;
    return kept;
  }

  #store(name: string, now: T | undefined): void {
    const before = this.#objects.get(name);
    if (now) this.#objects.set(name, now);
    else this.#objects.delete(name);

    for (const [index, keysOf] of Object.entries<KeysOf<T>>(this.options.indexes ?? {})) {
      const keys = (object: T | undefined): string[] => [(object && keysOf(object)) ?? []].flat();
      const kept = keys(now);
      for (const key of keys(before).filter((key) => !kept.includes(key))) {
        const bucket = this.#indexes.get(`${index}:${key}`);
        bucket?.delete(name);
        if (bucket?.size === 0) this.#indexes.delete(`${index}:${key}`);
      }
      for (const key of kept) remember(this.#indexes, `${index}:${key}`, () => new Map()).set(name, now as T);
    }
    this.emit('change', now, before);
  }
}
