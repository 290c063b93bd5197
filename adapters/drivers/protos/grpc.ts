import {
  create,
  type DescMessage,
  type DescMethod,
  type DescService,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import {
  type Client,
  type handleServerStreamingCall,
  type handleUnaryCall,
  Metadata,
  type MethodDefinition,
  type Server,
  type ServerUnaryCall,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import { messageOf, Outage } from '../../../model/basics/errors.js';

export type RequestOf<M extends DescMethod> = MessageInitShape<M['input']>;
export type ReplyOf<M extends DescMethod> = MessageShape<M['output']>;

export interface CallOptions {
  metadata?: Record<string, string>;
  /** Cancels the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** An error that a handler throws to answer with this status. */
export class GrpcError extends Error {
  constructor(
    readonly code: status,
    readonly details: string,
  ) {
    super(details);
  }
}

export function isGrpcError(
  error: unknown,
  ...codes: status[]
): error is Pick<ServiceError, 'code' | 'details'> & Error {
  if (!(error instanceof Error && 'details' in error && 'code' in error)) return false;
  return codes.length === 0 || codes.some((code) => code === error.code);
}

export const pathOf = (method: DescMethod): string => `/${method.parent.typeName}/${method.name}`;

export function encode<Schema extends DescMessage>(schema: Schema, value: MessageInitShape<Schema>): Buffer {
  return Buffer.from(toBinary(schema, create(schema, value)));
}

/** `from` names who sent it. */
export function decode<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array | undefined,
  from: string,
): MessageShape<Schema> {
  try {
    return fromBinary(schema, bytes ?? new Uint8Array());
  } catch (error) {
    throw new Outage(`${from} sent a ${schema.name} that cannot be read: ${messageOf(error)}`);
  }
}

function definitionOf<M extends DescMethod>(method: M) {
  return {
    path: pathOf(method),
    requestStream: false,
    responseStream: method.methodKind === 'server_streaming',
    requestSerialize: (request: RequestOf<M>) => encode<M['input']>(method.input, request),
    requestDeserialize: (bytes: Buffer) => fromBinary<M['input']>(method.input, bytes),
    responseSerialize: (reply: MessageInitShape<M['output']>) => encode<M['output']>(method.output, reply),
    responseDeserialize: (bytes: Buffer) => fromBinary<M['output']>(method.output, bytes),
  };
}

/** Every frame of the reply to a call, such as `collect(client, State.method.list, { namespace, type })`. */
export async function collect<M extends DescMethod>(
  client: Client,
  method: M,
  request: RequestOf<M>,
  { metadata = {}, signal, timeoutMs = Infinity }: CallOptions = {},
): Promise<ReplyOf<M>[]> {
  signal?.throwIfAborted();
  const { path, requestSerialize, responseDeserialize } = definitionOf(method);
  const headers = new Metadata();
  for (const [key, value] of Object.entries(metadata)) headers.set(key, value);

  const stream = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, request, headers, {
    deadline: Date.now() + timeoutMs,
  });
  const cancel = (): void => stream.cancel();
  signal?.addEventListener('abort', cancel);
  try {
    return await stream.toArray();
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', cancel);
  }
}

/** On the wire, a unary reply is a stream of one frame. */
export async function unary<M extends DescMethod>(
  client: Client,
  method: M,
  request: RequestOf<M>,
  options?: CallOptions,
): Promise<ReplyOf<M>> {
  const [reply] = await collect(client, method, request, options);
  if (!reply) throw new GrpcError(status.INTERNAL, `${method.name} sent no reply`);
  return reply;
}

export type ServerCall = Pick<ServerUnaryCall<unknown, unknown>, 'metadata' | 'getPath' | 'getAuthContext' | 'getPeer'>;

/** A streaming method answers with all of its frames. */
type Answer<M extends DescMethod> = M['methodKind'] extends 'server_streaming'
  ? MessageInitShape<M['output']>[]
  : MessageInitShape<M['output']>;

export type Handlers<S extends DescService> = {
  [Name in keyof S['method']]?: (
    request: MessageShape<S['method'][Name]['input']>,
    call: ServerCall,
  ) => Answer<S['method'][Name]> | Promise<Answer<S['method'][Name]>>;
};

/** Adds a service to a server. A method without a handler answers UNIMPLEMENTED. */
export function serve<S extends DescService>(server: Server, service: S, handlers: Handlers<S>): void {
  type Untyped = (request: unknown, call: ServerCall) => unknown;
  for (const method of service.methods) {
    const handler = (handlers as Record<string, Untyped | undefined>)[method.localName];
    if (!handler) continue;
    const answer = async (call: ServerCall & { request: unknown }): Promise<unknown> => handler(call.request, call);
    const one: handleUnaryCall<unknown, unknown> = (call, done) => {
      answer(call).then((reply) => done(null, reply), done);
    };
    const many: handleServerStreamingCall<unknown, unknown> = (call) => {
      answer(call).then(
        (frames) => {
          for (const frame of frames as unknown[]) call.write(frame);
          call.end();
        },
        (error: unknown) => call.emit('error', error),
      );
    };
    const definition = definitionOf(method) as MethodDefinition<unknown, unknown>;
    server.addService({ [method.name]: definition }, { [method.name]: definition.responseStream ? many : one });
  }
}
