import { once } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect as connectHttp2, constants } from 'node:http2';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { Outage } from '../../../model/basics/errors.js';
import { within } from '../../patience.js';
import { MAINTENANCE_NAME } from '../protos/resources.js';
import { badCredentials, Failure, unanswered } from './failure.js';
import { PREFIX_BYTES, Reply } from './reply.js';
import { type Address, nameOf, type Talosconfig } from './talosconfig.js';

const DIAL_MS = 4000;
const LARGEST_REPLY = 32 * 2 ** 20;
/** These say that this host has run out of something, and nothing about the machine. */
const LOCAL_ERRORS = new Set(['EMFILE', 'ENFILE', 'ENOBUFS', 'ENOMEM', 'EADDRNOTAVAIL']);

/**
 * gRPC over one TLS connection. A grpc-js channel will not do: it reconnects unseen, so that a reset could reach
 * another machine or boot than the one just checked, and it backs off from a machine that is booting.
 */
export class Connection {
  /** When the far end last said anything, by `performance.now()`. */
  heardAt = performance.now();
  #calls = 0;
  #farewell?: NodeJS.Timeout;

  constructor(
    readonly name: string,
    readonly maintenance: boolean,
    private readonly session: ClientHttp2Session,
  ) {}

  get open(): boolean {
    return !this.session.closed && !this.session.destroyed;
  }

  close(): void {
    this.session.destroy();
  }

  /** A call that is under way, such as a long pull, still gets its answer. */
  closeWhenIdleFor(ms: number): void {
    this.session.setTimeout(ms, () => this.session.close());
  }

  /** Any use in that time keeps it open, so that it does not close between a check and its command. */
  closeUnlessUsedIn(ms: number): void {
    clearTimeout(this.#farewell);
    this.#farewell = setTimeout(() => this.#calls === 0 && this.session.close(), ms).unref();
  }

  onClose(listener: () => void): void {
    this.session.once('close', listener);
  }

  /** The frames of the reply. Throws `GrpcError` with the server's status, or `Failure` where none came. */
  async request(path: string, message: Buffer, node: string | undefined, timeoutMs: number): Promise<Buffer[]> {
    const stream = this.#start(path, message, node);
    const reply = new Reply(stream, node ?? this.name);
    const frames: Buffer[] = [];
    let size = 0;
    // Iterating over the stream would cost several promises for each chunk.
    stream.on('data', (chunk: Buffer) => {
      this.heardAt = performance.now();
      size += chunk.length;
      if (size > LARGEST_REPLY) this.close();
      else frames.push(...reply.framesIn(chunk));
    });
    const ended = new Promise((resolve) => stream.on('error', resolve).on('end', resolve).on('close', resolve));
    await within(timeoutMs, ended, () => {
      // An endpoint is not to blame for a machine behind it.
      if (node) stream.close(constants.NGHTTP2_CANCEL);
      else this.close();
      throw unanswered(node ?? this.name, 'timed out');
    });
    if (size > LARGEST_REPLY) throw unanswered(node ?? this.name, 'connection lost');
    reply.assertOk();
    return frames;
  }

  /** As `request`, for a reply of any length. It ends once nothing has come for `idleMs`. */
  stream(path: string, message: Buffer, node: string | undefined, idleMs: number): AsyncIterable<Buffer> {
    const stream = this.#start(path, message, node);
    stream.setTimeout(idleMs, () => stream.close(constants.NGHTTP2_CANCEL));
    return this.#framesOf(stream, node);
  }

  #start(path: string, message: Buffer, node: string | undefined): ClientHttp2Stream {
    if (!this.open) throw unanswered(node ?? this.name, 'connection closed');
    const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
    const prefix = Buffer.alloc(PREFIX_BYTES);
    prefix.writeUInt32BE(message.length, 1);
    const stream = this.session.request({ ...headers, ...(node && { node }) });
    clearTimeout(this.#farewell);
    this.#calls++;
    return stream.once('close', () => this.#calls--).end(Buffer.concat([prefix, message]));
  }

  async *#framesOf(stream: ClientHttp2Stream, node: string | undefined): AsyncIterable<Buffer> {
    const reply = new Reply(stream, node ?? this.name);
    try {
      for await (const chunk of stream) {
        if (reply.pendingBytes + chunk.length > LARGEST_REPLY) this.close();
        yield* reply.framesIn(chunk);
      }
    } catch {
      // The status says whether it had ended.
    }
    reply.assertOk();
  }
}

/** Runs a handshake when it is its turn. */
type Pace = <T>(work: () => Promise<T>) => Promise<T>;

export async function dial(address: Address, config: Talosconfig, pace: Pace): Promise<Connection> {
  const greet = async (): Promise<Connection | undefined> => {
    const socket = await knock(address);
    return pace(() => handshake(socket, address, config));
  };
  // TLS 1.3 turns a client down after the handshake. Once, that may be a machine going down; twice, it is meant.
  const connection = (await greet()) ?? (await greet());
  if (connection) return connection;
  const expired = config.validTo < new Date() ? `, which expired on ${config.validTo.toISOString()}` : '';
  throw badCredentials(config.key, `Talos turns down the client certificate${expired}`);
}

/** A machine that is down gets no further than this, and so costs no TLS. */
async function knock(address: Address): Promise<Socket> {
  const socket = connectTcp({ ...address, noDelay: true }).on('error', () => socket.destroy());
  const outcome = once(socket, 'connect').then(
    () => undefined,
    (error: NodeJS.ErrnoException) => error.code ?? error.message,
  );
  const problem = await within(DIAL_MS, outcome, () => 'timed out');
  if (!problem) return socket;
  socket.destroy();
  if (LOCAL_ERRORS.has(problem)) throw new Outage(`Slipway's own host cannot dial ${nameOf(address)} (${problem}).`);
  throw unanswered(nameOf(address), problem);
}

/** Undefined where the server hangs up straight after the handshake. */
async function handshake(
  tcp: Socket,
  address: Address,
  { secureContext }: Talosconfig,
): Promise<Connection | undefined> {
  const name = nameOf(address);
  if (!tcp.writable) throw unanswered(name, 'connection closed');
  const socket = connectTls({
    socket: tcp,
    host: address.host,
    servername: isIP(address.host) ? undefined : address.host,
    secureContext,
    ALPNProtocols: ['h2'],
    // Judged below, so that one handshake tells a member of the cluster from a machine in maintenance mode.
    rejectUnauthorized: false,
  });

  const greeted = new Promise<Connection | undefined>((resolve, reject) => {
    let hungUp = (code = 'connection closed'): void => reject(unanswered(name, code));
    socket.on('error', (error: NodeJS.ErrnoException) => hungUp(error.code));
    socket.on('close', () => hungUp());
    socket.once('secureConnect', () => {
      const maintenance = !socket.authorized && socket.getPeerCertificate().subject?.CN === MAINTENANCE_NAME;
      if (!socket.authorized && !maintenance) {
        const problem = `${name} has a certificate that the talosconfig does not trust (${socket.authorizationError})`;
        reject(new Failure('untrusted', problem));
        socket.destroy();
        return;
      }
      if (!maintenance) hungUp = () => resolve(undefined);
      // A URL has no place for the zone of an IPv6 address.
      const session = connectHttp2(`https://${name.replace(/%.*]/, ']')}`, { createConnection: () => socket });
      session.on('error', () => hungUp());
      session.on('close', () => hungUp());
      session.unref();
      session.once('remoteSettings', () => resolve(new Connection(name, maintenance, session)));
    });
  });
  return within(DIAL_MS, greeted, () => {
    socket.destroy();
    throw unanswered(name, 'timed out');
  });
}
