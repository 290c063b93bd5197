import { type DisruptionBudget, type Node, nameOf, type Pod } from '../kubernetes.js';
import { type LocalData, localDataFinder } from '../local-data.js';
import { holderOf } from '../marks.js';
import { isReady, systemUuidOf } from '../node.js';
import type { Layout } from '../placement/room.js';
import { budgetsOver, isFooting, mustLeave } from '../pod.js';
import type { Policy } from '../policy.js';
import type { Hold } from '../protocol.js';
import type { Kind } from '../vocabulary.js';

export interface Snapshot extends Layout {
  budgets: DisruptionBudget[];
  holds: Hold[];
  /** The addresses and the name of the kubeconfig's server. */
  server: string[];
  /** The Nodes whose Lease has run out, although they may still be marked Ready. */
  lapsed: ReadonlySet<string>;
  now: number;
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** A snapshot of the cluster, indexed for the questions that a plan asks about each machine. */
export class Situation {
  readonly #pods: Map<string, Pod[]>;
  readonly #budgets: Map<string, DisruptionBudget[]>;
  readonly #uuids: Map<string, Node[]>;
  readonly #holds: Map<string, Hold>;
  readonly #operations: Map<string, Hold>;
  #alone?: (node: Node) => LocalData[];

  constructor(
    readonly snapshot: Snapshot,
    readonly kind: Kind,
    readonly policy: Policy,
  ) {
    this.#pods = groupBy(snapshot.pods, (pod) => pod.spec?.nodeName ?? '');
    this.#budgets = groupBy(snapshot.budgets, ({ metadata }) => metadata.namespace ?? '');
    this.#uuids = groupBy(snapshot.nodes, systemUuidOf);
    this.#holds = new Map(snapshot.holds.map((hold) => [hold.name, hold]));
    this.#operations = new Map(snapshot.holds.map((hold) => [hold.operation, hold]));
  }

  podsOn({ metadata }: Node): Pod[] {
    return this.#pods.get(metadata.name) ?? [];
  }

  podsLeaving(node: Node): Pod[] {
    return this.podsOn(node).filter(mustLeave);
  }

  budgetsOver(pod: Pod): DisruptionBudget[] {
    return budgetsOver(pod, this.#budgets.get(pod.metadata.namespace ?? '') ?? []);
  }

  withUuid(uuid: string): Node[] {
    return this.#uuids.get(uuid) ?? [];
  }

  holdOnName(name: string): Hold | undefined {
    return this.#holds.get(name);
  }

  /** A machine that has come back under another name is held under its old one, and marked under its new one. */
  holdOn(node: Node): Hold | undefined {
    return this.#holds.get(node.metadata.name) ?? this.#operations.get(holderOf(node) ?? '');
  }

  /** Another operation is taking it out for good. */
  isLeaving(node: Node): boolean {
    const kind = this.holdOn(node)?.kind;
    return kind === 'scale-down' || kind === 'delete-cluster';
  }

  isDown(node: Node): boolean {
    return !isReady(node) || this.snapshot.lapsed.has(node.metadata.name);
  }

  isFooting(node: Node): boolean {
    return this.podsLeaving(node).some(isFooting);
  }

  /** What no other machine can reach. */
  dataOnlyOn(node: Node): LocalData[] {
    this.#alone ??= this.localData(new Set());
    return this.#alone(node);
  }

  /** Finds what each machine would take with it if these went. A recycled machine comes back, so each goes alone. */
  localData(going: ReadonlySet<Node>): (node: Node) => LocalData[] {
    const { nodes, volumes, claims } = this.snapshot;
    const byName = new Map(claims.map((claim) => [nameOf(claim), claim]));
    const isLeaving = (node: Node): boolean => this.isLeaving(node) || (this.kind === 'scale-down' && going.has(node));
    const find = localDataFinder({ nodes, volumes, claim: (name) => byName.get(name), isLeaving });
    return (node) => find(node, this.podsOn(node));
  }
}
