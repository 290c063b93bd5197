import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubeConfig, V1Status } from '@kubernetes/client-node';
import pLimit, { type LimitFunction } from 'p-limit';
import { SECOND } from '../../model/basics/duration.js';
import { messageOf, Outage } from '../../model/basics/errors.js';
import type { KubeObject } from '../../model/cluster/objects.js';
import { retryAfterMs } from '../../model/operation/replies.js';
import { isAddOn } from './paths.js';

const REQUEST_TIMEOUT = 30 * SECOND;
/** Short enough to notice a rotated token, and it saves reading the credentials for every call. */
const CREDENTIALS_REUSED_FOR = 5 * SECOND;

/** The API server answered, and not with success. */
export class KubeError extends Error {
  override name = 'KubeError';

  constructor(
    readonly code: number,
    readonly status: V1Status,
    readonly retryAfterMs?: number,
  ) {
    super(status.message ?? `HTTP ${code}`);
  }
}

export const hasCode = (error: unknown, ...codes: number[]): error is KubeError =>
  error instanceof KubeError && codes.includes(error.code);

/** For `.catch`: turns these answers into `undefined`. */
export const ignoring =
  (...codes: number[]) =>
  (error: unknown): undefined => {
    if (!hasCode(error, ...codes)) throw error;
  };

export type Query = Record<string, string | number | boolean | undefined>;

export interface Options {
  query?: Query;
  body?: unknown;
  contentType?: string;
  signal?: AbortSignal;
}

export interface List<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

/**
 * Calls to one API server, under one shared limit. The generated client opens a TLS connection per call and rebuilds
 * every object that it reads; this one takes only the credentials from it, and keeps its connections open.
 */
export class KubeClient {
  readonly server: URL;
  readonly #limit: LimitFunction;
  #connection?: { options: Promise<RequestOptions>; until: number };
  #agent?: { agent: http.Agent; certificates: string };
  #renewedAt = 0;

  constructor(
    private readonly config: KubeConfig & { forgetCredentials?(): void },
    concurrency = 32,
  ) {
    this.server = new URL(config.getCurrentCluster()?.server ?? '');
    this.#limit = pLimit(concurrency);
  }

  /** How many calls wait for their turn. */
  get backlog(): number {
    return this.#limit.pendingCount;
  }

  get<T>(path: string, options?: Options): Promise<T> {
    return this.call('GET', path, options);
  }

  /** `undefined` only where the API server itself says that there is no such object. */
  find<T>(path: string, options?: Options): Promise<T | undefined> {
    return this.get<T>(path, options).catch(ignoring(404));
  }

  async list<T>(path: string, options: Options = {}, keep: (item: T) => T = (item) => item): Promise<List<T>> {
    const items: T[] = [];
    for (let from: string | undefined; ; ) {
      const page: List<T> = await this.get(path, {
        ...options,
        query: { limit: 1000, ...options.query, continue: from },
      });
      for (const item of page.items) items.push(keep(item));
      from = page.metadata.continue;
      if (!from) return { items, metadata: page.metadata };
    }
  }

  create<T>(path: string, body: unknown, options?: Options): Promise<T> {
    return this.call('POST', path, { ...options, body });
  }

  replace<T>(path: string, body: unknown, options?: Options): Promise<T> {
    return this.call('PUT', path, { ...options, body });
  }

  /** A JSON merge patch. A `metadata.resourceVersion` in it is a precondition. */
  patch<T>(path: string, body: unknown, options?: Options): Promise<T> {
    return this.call('PATCH', path, { contentType: 'application/merge-patch+json', ...options, body });
  }

  /** Deletes that very object. It is fine if it is gone, or if another has taken its name. Resolves with the finalizers that keep it. */
  async delete(path: string, uid: string, options: Options & { gracePeriodSeconds?: number } = {}): Promise<string[]> {
    const body = { preconditions: { uid }, gracePeriodSeconds: options.gracePeriodSeconds };
    const left = await this.call<Partial<KubeObject>>('DELETE', path, { ...options, body }).catch(ignoring(404, 409));
    return left?.metadata?.finalizers ?? [];
  }

  call<T>(method: string, path: string, options: Options = {}): Promise<T> {
    return this.#limit(async () => {
      const response = await this.open(method, path, options, REQUEST_TIMEOUT);
      return JSON.parse(await text(response).catch((error) => this.#lost(error, options.signal))) as T;
    });
  }

  /** Resolves with a successful response whose body is still to be read. It is outside the shared limit. */
  async open(method: string, path: string, options: Options, idleTimeout: number): Promise<IncomingMessage> {
    const { signal } = options;
    signal?.throwIfAborted();
    const send = () => this.#send(method, path, options, idleTimeout).catch((error) => this.#lost(error, signal));
    const sentAt = Date.now();
    let response = await send();
    if (response.statusCode === 401) {
      // A token can be revoked before it expires. Calls that fail together share one new one.
      if (this.#renewedAt + CREDENTIALS_REUSED_FOR < sentAt) this.#renewCredentials();
      response.resume();
      response = await send();
    }
    const code = response.statusCode ?? 0;
    if (code < 300) return response;

    const body = await text(response).catch((error) => this.#lost(error, signal));
    const fromKubernetes = response.headers['content-type']?.includes('json') && body.includes('"Status"');
    const status: V1Status = fromKubernetes
      ? JSON.parse(body)
      : { message: `HTTP ${code} ${body.trim().slice(0, 200)}` };
    // A proxy's 404 or 409 must never be read as "the object is gone". A kind that is not installed has such a 404.
    if (!fromKubernetes && code !== 429 && !(code === 404 && isAddOn(path))) this.#lost(status.message);
    throw new KubeError(code, status, retryAfterMs(response.headers['retry-after'], Date.now()) || undefined);
  }

  close(): void {
    this.#agent?.agent.destroy();
  }

  async #send(method: string, path: string, options: Options, timeout: number): Promise<IncomingMessage> {
    const url = new URL(this.server.pathname.replace(/\/$/, '') + path, this.server);
    for (const [key, value] of Object.entries(options.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }
    const connection = await this.#connect();
    const body = options.body === undefined ? undefined : Buffer.from(JSON.stringify(options.body));
    const headers = {
      ...connection.headers,
      accept: 'application/json',
      'user-agent': 'slipway',
      ...(body && { 'content-type': options.contentType ?? 'application/json', 'content-length': body.length }),
    };
    return new Promise((resolve, reject) => {
      const transport = url.protocol === 'https:' ? https : http;
      const request = transport.request(
        url,
        { ...connection, method, headers, timeout, signal: options.signal },
        resolve,
      );
      request.on('timeout', () => request.destroy(new Error(`no answer in ${timeout / SECOND}s`)));
      request.on('error', reject);
      request.end(body);
    });
  }

  #connect(): Promise<RequestOptions> {
    if (!this.#connection || this.#connection.until < Date.now()) {
      const connection = { options: this.#readCredentials(), until: Number.POSITIVE_INFINITY };
      const expire = (): void => {
        connection.until = Date.now() + CREDENTIALS_REUSED_FOR;
      };
      connection.options.then(expire, expire);
      this.#connection = connection;
    }
    return this.#connection.options;
  }

  async #readCredentials(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    await this.config.applyToHTTPSOptions(options);
    const proxied = this.config.getCurrentCluster()?.proxyUrl && (options.agent as http.Agent);
    const certificates = `${options.cert} ${options.ca}`;
    if (this.#agent?.certificates !== certificates) {
      // An agent serves one set of certificates. Node's own name for a socket spells them out, for every call.
      const agent =
        proxied ||
        Object.assign(new (this.server.protocol === 'https:' ? https : http).Agent(), { getName: () => 'api' });
      this.#agent = { agent: Object.assign(agent, { keepAlive: true }), certificates };
    }
    return { ...options, agent: this.#agent.agent };
  }

  #renewCredentials(): void {
    this.#renewedAt = Date.now();
    this.#connection = undefined;
    this.config.forgetCredentials?.();
  }

  #lost(error: unknown, signal?: AbortSignal): never {
    signal?.throwIfAborted();
    throw new Outage(`Kubernetes at ${this.server.host} is out of reach: ${messageOf(error)}`);
  }
}
