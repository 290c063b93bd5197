import type { DescMessage, DescMethod, MessageShape } from '@bufbuild/protobuf';
import { status } from '@grpc/grpc-js';
import { messageOf, Outage } from '../../../model/basics/errors.js';
import { type Resource, State } from '../protos/generated/cosi_pb.js';
import { MachineService } from '../protos/generated/machine_pb.js';
import { decode, encode, GrpcError, pathOf, type ReplyOf, type RequestOf } from '../protos/grpc.js';
import {
  BOOT_ID_PATH,
  CONFIG_ON_DISK,
  EXTENSIONS,
  NO_FORWARDING,
  NOT_SUPPORTED,
  RESOURCES,
  VOLUMES,
} from '../protos/resources.js';
import type { Connection } from './connection.js';
import { badCredentials, Failure, failed, unanswered } from './failure.js';

const READ_MS = 6000;
export const COMMAND_MS = 12_000;

/** The Talos API of one machine: the far end of a connection, or the `node` that the far end forwards to. */
export class Api {
  constructor(
    readonly connection: Connection,
    private readonly configKey: string,
    readonly node?: string,
  ) {}

  get name(): string {
    return this.node ?? this.connection.name;
  }

  forwardingTo(node: string): Api {
    return new Api(this.connection, this.configKey, node);
  }

  async call<M extends DescMethod>(method: M, request: RequestOf<M>, timeoutMs = READ_MS): Promise<ReplyOf<M>> {
    const [reply] = await this.#frames(method, request, timeoutMs);
    if (!reply) throw new Failure('rejected', `${this.name} sent an empty reply to ${method.name}`);
    return reply;
  }

  async get<Schema extends DescMessage>(
    { schema, namespace, type, id }: { schema: Schema; namespace: string; type: string; id: string },
    timeoutMs?: number,
  ): Promise<MessageShape<Schema>> {
    const { resource } = await this.call(State.method.get, { namespace, type, id, options: {} }, timeoutMs);
    return decode(schema, resource?.spec?.protoSpec, this.name);
  }

  async uuid(timeoutMs?: number): Promise<string> {
    return (await this.get(RESOURCES.system, timeoutMs)).uuid.toLowerCase();
  }

  async bootId(): Promise<string> {
    const frames = await this.#frames(MachineService.method.read, { path: BOOT_ID_PATH }, READ_MS);
    return Buffer.concat(frames.map((frame) => frame.bytes))
      .toString()
      .trim();
  }

  async config(): Promise<string> {
    return Buffer.from((await this.get(RESOURCES.config, COMMAND_MS)).yamlMarshalled).toString();
  }

  /** The config that it would boot with. */
  async nextConfig(): Promise<string> {
    const onDisk = await this.get(CONFIG_ON_DISK, COMMAND_MS).catch((error) => {
      if (!failed(error, 'rejected') || error.code !== status.NOT_FOUND) throw error;
    });
    return Buffer.from(onDisk?.yamlMarshalled ?? []).toString() || this.config();
  }

  async volumes(): Promise<(Resource | undefined)[]> {
    const request = { namespace: VOLUMES.namespace, type: VOLUMES.type, options: {} };
    const frames = await this.#frames(State.method.list, request, READ_MS).catch((error) =>
      messageOf(error).includes(NOT_SUPPORTED) ? [] : Promise.reject(error),
    );
    return frames.map(({ resource }) => resource);
  }

  async extensions(): Promise<{ name: string; version: string }[]> {
    const request = { namespace: EXTENSIONS.namespace, type: EXTENSIONS.type, options: {} };
    return (await this.#frames(State.method.list, request, READ_MS)).flatMap(
      ({ resource }) => decode(EXTENSIONS.schema, resource?.spec?.protoSpec, this.name).metadata ?? [],
    );
  }

  async *snapshot(): AsyncIterable<Uint8Array> {
    for await (const { bytes } of this.stream(MachineService.method.etcdSnapshot, {}, 5 * COMMAND_MS)) yield bytes;
  }

  /** For a reply of any length. It ends once nothing has come for `idleMs`. */
  async *stream<M extends DescMethod>(method: M, request: RequestOf<M>, idleMs: number): AsyncIterable<ReplyOf<M>> {
    try {
      const frames = this.connection.stream(
        pathOf(method),
        encode<M['input']>(method.input, request),
        this.node,
        idleMs,
      );
      for await (const frame of frames) yield decode<M['output']>(method.output, frame, this.name);
    } catch (error) {
      throw error instanceof GrpcError ? this.#explain(method, error) : error;
    }
  }

  async version(): Promise<{ tag: string; mode: string }> {
    const [reply] = (await this.call(MachineService.method.version, {}, COMMAND_MS)).messages;
    return { tag: reply?.version?.tag ?? '', mode: reply?.platform?.mode ?? '' };
  }

  async #frames<M extends DescMethod>(method: M, request: RequestOf<M>, timeoutMs: number): Promise<ReplyOf<M>[]> {
    try {
      const message = encode<M['input']>(method.input, request);
      const frames = await this.connection.request(pathOf(method), message, this.node, timeoutMs);
      return frames.map((frame) => decode<M['output']>(method.output, frame, this.name));
    } catch (error) {
      throw error instanceof GrpcError ? this.#explain(method, error) : error;
    }
  }

  #explain(method: DescMethod, { code, details }: GrpcError): Error {
    // A complaint about a machine config may quote it, secrets and all.
    const words = method === MachineService.method.applyConfiguration ? status[code] : `${status[code]}: ${details}`;
    if (details.includes(NO_FORWARDING)) {
      return new Failure('no-forwarding', `the endpoint ${this.connection.name} is a worker, and forwards nothing`);
    }
    switch (code) {
      case status.UNAVAILABLE:
      case status.DEADLINE_EXCEEDED:
      case status.CANCELLED:
        return unanswered(this.name, words, code);
      case status.RESOURCE_EXHAUSTED:
        return new Outage(`The Talos API of ${this.name} is overloaded (${words}).`);
      case status.PERMISSION_DENIED:
      case status.UNAUTHENTICATED:
        return badCredentials(this.configKey, `The client certificate's role is too low for Talos (${words})`);
      default:
        return new Failure('rejected', `${this.name} refused ${method.name} (${words})`, code);
    }
  }
}
