import type { Request } from '../../api/client.js';
import type { Node } from '../../model/cluster/objects.js';
import type { OperationView } from '../../model/operation/views.js';
import type { PodCall } from '../../sandbox/audit.js';
import type { PodLogEntry, VolumeLogEntry } from '../../sandbox/kubelet/cluster.js';
import type { Action, LogEntry, Stage } from '../../sandbox/machine.js';
import type { EtcdEvent } from '../../sandbox/talos/etcd.js';

export interface MachineLog {
  name: string;
  controlPlane: boolean;
  /** Selectors and the trigger cover it. */
  worker: boolean;
  log: LogEntry[];
  /** Each change of stage. It is not `configured` from a wipe until it joins again. */
  stages: { at: number; stage: Stage; configured: boolean; kubeletDead?: boolean }[];
  /** When a Node of its name was deleted. */
  nodeDeletedAt: number[];
  /** From then on it may be blamed: it was given a fault, an operator gave up on it, or it was left half done. */
  unsoundSince?: number;
}

/** All that the judge knows of one seed. It is plain data, so that a failure can be kept in a file. */
export interface Evidence {
  maxUnavailable: number;
  /** What the driver's release does, if it has one. */
  release?: Extract<Action, 'reset' | 'terminate' | 'power-off'>;
  /** A manager carries out what it was asked whenever it can, so perhaps after the operation has let go. */
  managed?: boolean;
  /** The trigger's remedies. */
  ladder: string[];
  /** What the operator asked for, each with a `reason` of its own that its operation shows. */
  requests: (Request & { forceRemove?: boolean })[];
  operations: OperationView[];
  machines: MachineLog[];
  etcd: EtcdEvent[];
  /** Each time that the gate said it was open. */
  opened: { at: number; machine: string; operation: string; point: string }[];
  pods: PodLogEntry[];
  podCalls: PodCall[];
  volumes: VolumeLogEntry[];
  /** The cluster once the operator had done all that an operator can, and before any `delete-cluster`. */
  remains: Remains;
}

export interface Remains {
  nodes: Node[];
  /** The machines that admission still counts. */
  held: string[];
  controller: { replicas?: number; wanted: number; annotations?: Record<string, string> };
}
