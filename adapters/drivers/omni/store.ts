import { setTimeout as sleep } from 'node:timers/promises';
import { create, type DescMessage, type MessageShape } from '@bufbuild/protobuf';
import { status } from '@grpc/grpc-js';
import { SECOND } from '../../../model/basics/duration.js';
import { Outage } from '../../../model/basics/errors.js';
import {
  LabelTerm_Operation,
  type Metadata,
  MetadataSchema,
  type Resource,
  State,
} from '../protos/generated/cosi_pb.js';
import { decode } from '../protos/grpc.js';
import { type ResourceType, TEARING_DOWN } from '../protos/omni.js';
import { type Connection, declined, unless } from './connection.js';

export type Item<Type extends ResourceType = ResourceType> = Metadata & {
  spec: MessageShape<Type['schema']>;
  /** The spec as it came, with the fields that Slipway does not know. */
  bytes: Uint8Array;
};

export interface Draft {
  id: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  bytes?: Uint8Array;
}

export const isLive = (item: Metadata | undefined): boolean => item !== undefined && item.phase !== TEARING_DOWN;

function itemOf<Schema extends DescMessage>(
  { schema }: ResourceType<Schema>,
  resource?: Resource,
): Item<ResourceType<Schema>> {
  const bytes = resource?.spec?.protoSpec ?? new Uint8Array();
  return { ...(resource?.metadata ?? create(MetadataSchema)), spec: decode(schema, bytes, 'Omni'), bytes };
}

/** Omni's controllers act within moments. A longer wait is left to the caller's retry, where it has a reason. */
export async function awaitOmni(what: string, done: () => Promise<boolean>, signal: AbortSignal): Promise<void> {
  const deadline = Date.now() + 10 * SECOND;
  for (let pause = 25; !(await done()); pause = Math.min(pause * 2, SECOND)) {
    if (Date.now() > deadline) throw new Outage(`Omni has yet to ${what}.`);
    await sleep(pause, undefined, { signal });
  }
}

/** Omni's resources. */
export class Store {
  constructor(private readonly connection: Connection) {}

  async get<Type extends ResourceType>(of: Type, id: string, signal?: AbortSignal): Promise<Item<Type> | undefined> {
    const resource = await this.#get(of, id, signal);
    return resource && (itemOf(of, resource) as Item<Type>);
  }

  /** By id. */
  async list<Type extends ResourceType>(
    of: Type,
    { labels = {}, ids }: { labels?: Record<string, string>; ids?: string[] },
    signal?: AbortSignal,
  ): Promise<Map<string, Item<Type>>> {
    const terms = Object.entries(labels).map(([key, value]) => ({
      key,
      op: LabelTerm_Operation.EQUAL,
      value: [value],
    }));
    const options = {
      labelQuery: terms.length > 0 ? [{ terms }] : [],
      idQuery: ids && { regexp: `^(${ids.map((id) => id.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|')})$` },
    };
    const { namespace, type } = of;
    const frames = await this.connection.call(State.method.list, { namespace, type, options }, { signal });
    return new Map(frames.map(({ resource }) => [resource?.metadata?.id ?? '', itemOf(of, resource) as Item<Type>]));
  }

  /** False if the id is taken. */
  async create({ namespace, type }: ResourceType, draft: Draft, signal: AbortSignal): Promise<boolean> {
    const { id, labels, annotations, bytes } = draft;
    const metadata = { namespace, type, id, labels, annotations, version: 'undefined', phase: 'running' };
    const request = { resource: { metadata, spec: { protoSpec: bytes } }, options: {} };
    return Boolean(
      await this.connection.call(State.method.create, request, { signal }).catch(unless(status.ALREADY_EXISTS)),
    );
  }

  /** The first of the two steps of a delete, and the one that Omni's controllers act on. */
  async tearDown(of: ResourceType, id: string, signal: AbortSignal): Promise<void> {
    const { namespace, type } = of;
    try {
      await this.connection.call(State.method.teardown, { namespace, type, id, options: {} }, { signal });
    } catch (error) {
      if (declined(error, status.NOT_FOUND)) return;
      // The method came with Omni 1.8.
      if (!declined(error, status.UNIMPLEMENTED)) throw error;
      await awaitOmni(`take the teardown of ${id}`, () => this.#setPhase(of, id, signal), signal);
    }
  }

  /** The second step. It leaves alone a resource that has been made anew since the first. */
  async destroy(of: ResourceType, id: string, signal: AbortSignal): Promise<void> {
    const { namespace, type } = of;
    const gone = async (): Promise<boolean> => {
      const item = await this.get(of, id, signal);
      if (!item || isLive(item)) return true;
      if (item.finalizers.length > 0) return false;
      return this.connection.call(State.method.destroy, { namespace, type, id, options: {} }, { signal }).then(
        () => true,
        (error) => unless(status.NOT_FOUND, status.FAILED_PRECONDITION)(error) ?? false,
      );
    };
    await awaitOmni(`finish deleting ${type.split('.')[0]} ${id}`, gone, signal);
  }

  async #get({ namespace, type }: ResourceType, id: string, signal?: AbortSignal): Promise<Resource | undefined> {
    const request = { namespace, type, id, options: {} };
    const frames = await this.connection.call(State.method.get, request, { signal }).catch(unless(status.NOT_FOUND));
    return frames?.[0]?.resource;
  }

  async #setPhase(of: ResourceType, id: string, signal: AbortSignal): Promise<boolean> {
    const newResource = await this.#get(of, id, signal);
    if (!newResource?.metadata || !isLive(newResource.metadata)) return true;
    newResource.metadata.phase = TEARING_DOWN;
    const updated = this.connection.call(State.method.update, { newResource, options: {} }, { signal });
    return Boolean(await updated.catch(unless(status.NOT_FOUND, status.FAILED_PRECONDITION)));
  }
}
