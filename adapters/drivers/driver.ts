import type { z } from 'zod';
import type { Findings } from '../../model/basics/finding.js';
import type { Node } from '../../model/cluster/objects.js';
import type { EtcdMember, Machine, Observation } from '../../model/machine/machine.js';
import type { Target } from '../../model/machine/version.js';
import type { Effect, Kind } from '../../model/operation/kinds.js';
import type { ClusterCache } from '../kubernetes/cache.js';
import type { KubeClient } from '../kubernetes/client.js';
import type { Pulses } from '../kubernetes/pulses.js';
import type { Power, PowerContext } from '../power/power.js';

export interface Call {
  signal: AbortSignal;
  /** The operation that asks. `delete-cluster` takes down what a driver would otherwise expect to answer. */
  kind?: Kind;
}

export interface Checking extends Call {
  chosenBySlipway: boolean;
  /** The API asks, whose account may be one that only reads. A right that it lacks is then no finding. */
  mayOnlyRead?: boolean;
  /** The plan's next question to a machine. A driver that dials each may put it on the same visit. It never fails. */
  whileThere?(machine: Machine): Promise<void>;
}

/** A call that changes a machine. */
export interface Command extends Call {
  kind: Kind;
  /** The same on every repeat of this one command, and different after a `retry`. */
  key: string;
  /** The boot to act on, as `observe` gave it. A machine found on another boot is left alone. */
  bootId?: string;
  /** When this command was first sent. Left out: now. */
  firstSentAt?: number;
  /** What `backup` returned. */
  saved?: string;
}

export interface Replacements {
  providerIds: string[];
  /** What keeps one that is due from being made. */
  obstacle?: string;
  /** Why no more are due. */
  noMore?: string;
}

/**
 * How one platform takes a machine out and brings it back. A driver leaves out what it cannot do, and a plan that
 * needs it is refused with `unsupported`.
 *
 * Every call may be repeated, and its reply may be lost. A command checks the machine's identity itself just before
 * it acts, and resolves once it is accepted: only `observe` proves that it happened. Calls throw `Outage` where they
 * could not ask, and `Refusal` where they were told no or met the wrong machine.
 */
export interface MachineDriver {
  /**
   * What `release` does, where it has one. With `terminates` a recycle waits for a replacement. With `powers-off` and
   * no `reboot`, a reboot is a release and a join.
   */
  readonly effect?: Effect;
  /** Its `running` says only that the power is on, as it is on a hung machine too. That is no sign of life. */
  readonly seesOnlyPower?: boolean;
  /** Its `busy` is a manager's word, which stays the same for a machine that has died meanwhile. */
  readonly busyIsHearsay?: boolean;
  /** It finds a machine at its `address`, and checks the system UUID there. */
  readonly dialsAddress?: boolean;

  /**
   * Everything that can be seen coming, without changing anything: credentials, roles, limits, reach. A dead machine is
   * no finding. A `no-proof` blocker lists its machines; `allowUnproven` turns it into a warning.
   */
  check(kind: Kind, machines: Machine[], call: Checking): Promise<Findings>;
  /** `unchecked`: no `check` has seen the machine, so a platform that does not list it may never have known it. */
  observe(machine: Machine, call: Call & { unchecked?: boolean }): Promise<Observation>;

  /** What answers at an address that a request gave, under its own host name. Nothing, where that is no address for it. */
  identify?(address: string, call: Call): Promise<Machine | undefined>;
  /** Its `join` works with nothing saved. */
  readonly joinsBare?: boolean;
  /** In place of a `backup` that was never made: what these machines of its sort have in common. */
  borrow?(machine: Machine, siblings: Machine[], call: Call): Promise<string>;

  /** What a release would destroy that Kubernetes cannot see, each named for a `local-data` reason. */
  localData?(machine: Machine, call: Call & { disposablePaths: readonly string[] }): Promise<string[]>;
  /** Who would power the machine on again after a fence through its BMC, if anybody would. */
  undoesFence?(machine: Machine, call: Call): Promise<string | undefined>;

  /**
   * What `join` will need. It may hold secrets: it goes into the encrypted machine record and nowhere else. With
   * `undefined`, as from a machine that is half reset, what was saved before stays.
   */
  backup?(machine: Machine, call: Call): Promise<string | undefined>;
  release?(machine: Machine, command: Command): Promise<void>;
  reboot?(machine: Machine, command: Command): Promise<void>;
  /** Brings back a machine that `observe` shows as released. */
  join?(machine: Machine, command: Command): Promise<void>;

  /** Why `join` has to wait, if it has to. */
  holdsJoin?(machine: Machine, command: Command): Promise<string | undefined>;
  /** Removes what its commands have left in the cluster, as the machine's workflow ends. */
  tidy?(machine: Machine, call: Call): Promise<void>;

  /** Where releases terminate: the machines made since `since` that could stand in for this one. */
  replacements?(machine: Machine, command: Command & { since: Date }): Promise<Replacements>;
  /** Takes back a release that the manager has queued. True once it is certain never to happen. */
  withdraw?(machine: Machine, command: Command): Promise<boolean>;
  /** Asks for a fence, where the cluster has no `power`. It holds once `observe` shows `off` or `released`. */
  powerOff?(machine: Machine, command: Command): Promise<void>;
  /** Drops a force-removed machine from its manager. */
  forget?(machine: Machine, command: Command): Promise<void>;
  /** The last step of `delete-cluster`, once every machine is final. */
  forgetCluster?(call: Call): Promise<void>;

  /** Whether the path exists on the machine. */
  hasFile?(machine: Machine, path: string, call: Call): Promise<boolean>;

  readonly upgrade?: Upgrade;
  /** For a kind that it cannot do: what to do instead. */
  readonly instead?: Partial<Record<Kind, string>>;

  /** Without it, control-plane machines are refused. */
  readonly etcd?: Etcd;
  close?(): void;
}

export interface Installing extends Command {
  target: Target;
  /** An earlier call of this command has returned. */
  begun: boolean;
  /** The machine is on a later boot than the one that was drained. */
  rebooted: boolean;
  /** For an install that is not safe to repeat. `claim` is true once for this boot, until a `release` says that it failed. */
  once: { claim(): Promise<boolean>; release(): Promise<void> };
}

/** `installed`: at most a reboot is left to do. */
export type InstallProgress = { is: 'installed' } | { is: 'working' | 'failed'; detail: string };

export interface Upgrade {
  /** Its versions are the kubelet's, which must not be newer than the API server. */
  readonly ofKubelet?: boolean;
  /** Why no machine of this driver can take this request, if none can. */
  objectionTo(target: Target): string | undefined;
  versionOf(machine: Machine, node: Node, call: Call): Promise<string | undefined>;
  /** For the plan: why this machine cannot take the version, if it cannot. */
  inspect?(machine: Machine, target: Target, call: Call): Promise<string | undefined>;
  /** Before the drain: fetches what `install` will need, or says why it cannot. */
  stage?(machine: Machine, target: Target, call: Call): Promise<string | undefined>;
  /** Starts the install unless it has been started, and says how it stands. It is called while `observe` shows `running`. */
  install(machine: Machine, command: Installing): Promise<InstallProgress>;
}

/** `peers` are the cluster's control-plane machines, dead ones included. */
export interface Etcd {
  /** Throws `Outage` where no peer can give the member list. */
  members(peers: Machine[], call: Call): Promise<EtcdMember[]>;
  /** The database, from any healthy peer. It throws unless all of it has come. */
  snapshot?(peers: Machine[], call: Call): AsyncIterable<Uint8Array>;
  /** Asks the machine to give up leadership, if it leads. */
  handOver?(machine: Machine, call: Call): Promise<void>;
  /** Both are left out where the manager takes the member out as part of `release` and `forget`. */
  leave?(machine: Machine, call: Call): Promise<void>;
  remove?(memberId: string, survivor: Machine, call: Call): Promise<void>;
}

/** What a driver may ask of the config that it is part of. */
export interface DriverContext extends PowerContext {
  cluster: string;
  /** The full path of a file that the config names, for another program to read. */
  resolve(path: string): string;
  kubernetes: { kube: KubeClient; cache: ClusterCache; pulses: Pulses };
  /** The Nodes that this driver has, as far as the cache knows. */
  nodes(): Node[];
  /** The cluster's BMCs, where it has a `power` block. */
  power?: Power;
}

export interface DriverDefinition<Settings extends z.ZodObject = z.ZodObject> {
  /** The `machines` block: a strict object with a literal `driver`, and a description on every key. */
  settings: Settings;
  /** Reads files and checks them, and calls nothing. */
  create(settings: z.output<Settings>, context: DriverContext): MachineDriver | Promise<MachineDriver>;
}

export function defineDriver<Settings extends z.ZodObject>(
  definition: DriverDefinition<Settings>,
): DriverDefinition<Settings> {
  return definition;
}
