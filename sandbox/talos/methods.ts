import type { DescService, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import type { SimulatedEtcd } from './etcd.js';
import type { TalosNode } from './node.js';

export const ROLES = ['os:reader', 'os:operator', 'os:admin'] as const;
export type Role = (typeof ROLES)[number];

/** One call, once it has reached the machine that it is for. */
export interface Arrival {
  node: TalosNode;
  etcd: SimulatedEtcd;
  /** Throws unless the caller has at least this role. */
  needs(role: Role): void;
}

/** What one machine answers: the frames of a streaming method, or the one reply of a unary method. */
export type Methods<S extends DescService> = {
  [Name in keyof S['method']]?: (
    request: MessageShape<S['method'][Name]['input']>,
    arrival: Arrival,
  ) => S['method'][Name]['methodKind'] extends 'server_streaming'
    ? MessageInitShape<S['method'][Name]['output']>[]
    : MessageInitShape<S['method'][Name]['output']>;
};
