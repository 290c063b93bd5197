import { pathOf } from '../../adapters/kubernetes/paths.js';
import { SECOND } from '../../model/basics/duration.js';
import { type Node, nameOf, type Pod, type Volume } from '../../model/cluster/objects.js';
import type { SimulatedMachine } from '../machine.js';
import { type Cluster, delayOf, type PodLogEntry } from './cluster.js';
import { finishAll, type Loop } from './loop.js';
import { behaviourOf, hasEnded, isWorkload, type PodState, podStatus, runs, shows } from './pod-status.js';

/** A kubelet gives even a force-deleted pod this long. */
const SHORTEST_GRACE_MS = 2 * SECOND;
const BUDGET_POLL_MS = 50;

interface Task {
  pod: Pod;
  /** The names of the PersistentVolumes that it holds. */
  volumes: string[];
  running: boolean;
  startingSince?: number;
  stoppingSince?: number;
  endedAt?: number;
  unreported?: boolean;
  deleted?: boolean;
}

interface Mount {
  /** As a Node's `volumesInUse` and `volumesAttached` spell it. */
  id: string;
  mounted: boolean;
  idleSince?: number;
}

/** The pods and mounts of one machine. They last as long as its boot, whether or not the kubelet does. */
export class Runtime {
  readonly #tasks = new Map<string, Task>();
  readonly #mounts = new Map<string, Mount>();

  constructor(
    private readonly cluster: Cluster,
    private readonly machine: SimulatedMachine,
    private readonly loop: Loop,
  ) {}

  get runningPods(): string[] {
    return [...this.#tasks.values()]
      .filter((task) => task.running && isWorkload(task.pod))
      .map(({ pod }) => nameOf(pod));
  }

  get volumesInUse(): string[] {
    return [...this.#mounts.values()].map(({ id }) => id).sort();
  }

  get needsVolumes(): boolean {
    return this.#mounts.size > 0 || [...this.#tasks.values()].some((task) => task.startingSince === undefined);
  }

  hasMounted(volume: string): boolean {
    return this.#mounts.get(volume)?.mounted ?? false;
  }

  crash(): void {
    for (const task of this.#tasks.values()) if (task.running) this.#log('killed', task);
    this.#tasks.clear();
    this.#mounts.clear();
  }

  /** Changes what runs at once, and resolves when the API server has been told. */
  sync(pods: Pod[], node: Node | undefined): Promise<void> {
    const listed = new Set(pods.map((pod) => pod.metadata.uid));
    for (const [uid, task] of this.#tasks) if (!listed.has(uid) && this.#stop(task, 0)) this.#tasks.delete(uid);
    const reports = pods.map((pod) => {
      const task = this.#tasks.get(pod.metadata.uid) ?? { pod, volumes: [], running: false };
      task.pod = pod;
      this.#tasks.set(pod.metadata.uid, task);
      return pod.metadata.deletionTimestamp ? this.#finish(task) : this.#run(task, node);
    });
    this.#unmountIdle();
    return finishAll(reports);
  }

  async #run(task: Task, node: Node | undefined): Promise<void> {
    if (hasEnded(task.pod)) return this.#end(task);
    if (task.startingSince === undefined && this.#mount(task, node)) task.startingSince = Date.now();
    const started = this.loop.reached((task.startingSince ?? Infinity) + delayOf(task.pod, 'start'));
    const state = started ? behaviourOf(task.pod) : 'creating';
    if (runs(state) && !task.running) {
      task.running = true;
      // After a quick reboot its status still fits, and yet its containers are new.
      task.unreported = shows(task.pod, state);
      this.#log('start', task);
    }
    if (task.unreported) await this.cluster.report('pods', task.pod, podStatus(task.pod, state));
    else await this.#report(task.pod, state);
    task.unreported = false;
  }

  async #finish(task: Task): Promise<void> {
    const { metadata } = task.pod;
    if (task.deleted || !this.#stop(task, metadata.deletionGracePeriodSeconds ?? 0)) return;
    const cleanup = delayOf(task.pod, 'cleanup');
    if ((cleanup || metadata.finalizers?.length) && !hasEnded(task.pod)) await this.#report(task.pod, 'succeed');
    task.endedAt ??= Date.now();
    if (!this.loop.reached(task.endedAt + cleanup)) return;
    if (await this.cluster.isAwaitedByBudget(task.pod)) return this.loop.wakeAt(Date.now() + BUDGET_POLL_MS);
    await this.cluster.kube.delete(pathOf('pods', metadata), metadata.uid, { gracePeriodSeconds: 0 });
    task.deleted = true;
  }

  /** Whether it has stopped yet. */
  #stop(task: Task, graceSeconds: number): boolean {
    if (task.running) {
      if (task.stoppingSince === undefined) {
        this.#log('stopping', task, graceSeconds);
        // Read after the log's time, so that the log never shows a shorter stop.
        task.stoppingSince = Date.now();
      }
      const takes = Math.min(delayOf(task.pod, 'stop'), Math.max(graceSeconds * SECOND, SHORTEST_GRACE_MS));
      if (!this.loop.reached(task.stoppingSince + takes)) return false;
    }
    this.#end(task, graceSeconds);
    return true;
  }

  #end(task: Task, graceSeconds?: number): void {
    if (task.running) this.#log('stop', task, graceSeconds);
    task.running = false;
    task.volumes = [];
  }

  /** A volume is reported in use before it is mounted, so that it cannot be detached in between. */
  #mount(task: Task, node: Node | undefined): boolean {
    const volumes = this.cluster.volumesOf(task.pod)?.filter((volume) => volume.spec?.csi);
    if (!volumes) return false;
    task.volumes = volumes.map((volume) => volume.metadata.name);
    const mounts = volumes.map((volume) => {
      const mount = this.#mounts.get(volume.metadata.name) ?? { id: idOf(volume), mounted: false };
      this.#mounts.set(volume.metadata.name, mount);
      const attached = node?.status?.volumesAttached?.some(({ name }) => name === mount.id);
      mount.mounted ||= Boolean(attached && node?.status?.volumesInUse?.includes(mount.id));
      return mount;
    });
    return mounts.every(({ mounted }) => mounted);
  }

  #unmountIdle(): void {
    const held = new Set([...this.#tasks.values()].flatMap((task) => task.volumes));
    for (const [name, mount] of this.#mounts) {
      mount.idleSince = held.has(name) ? undefined : (mount.idleSince ?? Date.now());
      const takes = mount.mounted ? delayOf(this.cluster.volumes.get(name), 'unmount') : 0;
      if (this.loop.reached((mount.idleSince ?? Infinity) + takes)) this.#mounts.delete(name);
    }
  }

  async #report(pod: Pod, state: PodState): Promise<void> {
    if (!shows(pod, state)) await this.cluster.report('pods', pod, podStatus(pod, state), state);
  }

  #log(action: PodLogEntry['action'], { pod }: Task, graceSeconds?: number): void {
    const { uid } = pod.metadata;
    this.cluster.podLog.push({
      at: Date.now(),
      action,
      pod: nameOf(pod),
      uid,
      machine: this.machine.name,
      graceSeconds,
    });
  }
}

function idOf({ spec }: Volume): string {
  return `kubernetes.io/csi/${spec?.csi?.driver}^${spec?.csi?.volumeHandle}`;
}
