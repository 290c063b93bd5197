import { ignoring, type KubeClient } from '../../adapters/kubernetes/client.js';
import { Mirror } from '../../adapters/kubernetes/mirror.js';
import { pathOf, type Resource } from '../../adapters/kubernetes/paths.js';
import type {
  Attachment,
  Claim,
  DisruptionBudget,
  KubeObject,
  Node,
  Pod,
  Volume,
} from '../../model/cluster/objects.js';
import { controllerOf } from '../../model/cluster/pod.js';
import { COUNTS_AS_EVICTED_FOR } from '../../model/workloads/refusals.js';

export interface PodLogEntry {
  at: number;
  /** `stopping` is the SIGTERM and `stop` the exit. A `killed` pod went down with its machine. */
  action: 'start' | 'stopping' | 'stop' | 'killed';
  /** `namespace/name` */
  pod: string;
  uid: string;
  machine: string;
  graceSeconds?: number;
}

export interface VolumeLogEntry {
  at: number;
  action: 'attach' | 'detach';
  /** The PersistentVolume's name. */
  volume: string;
  machine: string;
  /** Whether that machine had it mounted at that moment. On a detach, this is how data is lost. */
  mounted: boolean;
}

/** What all the simulated kubelets share: one client, one set of watches, and the logs that tests judge from. */
export class Cluster {
  readonly nodes: Mirror<Node>;
  readonly pods: Mirror<Pod, 'node'>;
  readonly claims: Mirror<Claim>;
  readonly volumes: Mirror<Volume>;
  readonly attachments: Mirror<Attachment>;
  readonly podLog: PodLogEntry[] = [];
  readonly volumeLog: VolumeLogEntry[] = [];
  readonly #reported = new WeakMap<KubeObject, string>();

  constructor(readonly kube: KubeClient) {
    this.nodes = new Mirror(kube, pathOf('nodes'));
    this.pods = new Mirror<Pod, 'node'>(kube, pathOf('pods'), { indexes: { node: (pod) => pod.spec?.nodeName } });
    this.claims = new Mirror(kube, pathOf('persistentvolumeclaims'));
    this.volumes = new Mirror(kube, pathOf('persistentvolumes'));
    this.attachments = new Mirror(kube, pathOf('volumeattachments'));
  }

  get mirrors(): { ready(): Promise<unknown>; stop(): void }[] {
    return [this.nodes, this.pods, this.claims, this.volumes, this.attachments];
  }

  /** Patches the status of that very object, once for each version of it that the watch shows. */
  async report(resource: Resource, object: KubeObject, status: object, gist = JSON.stringify(status)): Promise<void> {
    if (this.#reported.get(object) === gist) return;
    await this.kube
      .patch(
        `${pathOf(resource, object.metadata)}/status`,
        { metadata: { uid: object.metadata.uid }, status },
        { contentType: 'application/strategic-merge-patch+json' },
      )
      .catch(ignoring(404));
    this.#reported.set(object, gist);
  }

  /**
   * Whether the disruption controller has yet to see that this pod is going. A real pod takes longer to stop than that.
   * If a simulated one were made again under its name first, its budget would not count it for two minutes.
   */
  async isAwaitedByBudget(pod: Pod): Promise<boolean> {
    if (controllerOf(pod)?.kind === 'ReplicaSet') return false;
    const { name, namespace } = pod.metadata;
    const { items } = await this.kube.get<{ items: DisruptionBudget[] }>(pathOf('poddisruptionbudgets', { namespace }));
    const times = items.flatMap(({ status }) => status?.disruptedPods?.[name] ?? []);
    return times.some((time) => Date.now() < new Date(time).getTime() + COUNTS_AS_EVICTED_FOR);
  }

  /** `undefined` while one of its claims is not bound. */
  volumesOf(pod: Pod): Volume[] | undefined {
    const volumes = (pod.spec?.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
      const claim = ephemeral ? `${pod.metadata.name}-${name}` : persistentVolumeClaim?.claimName;
      if (!claim) return [];
      return this.volumes.get(this.claims.get(`${pod.metadata.namespace}/${claim}`)?.spec?.volumeName ?? '');
    });
    return volumes.every((volume) => volume !== undefined) ? volumes : undefined;
  }
}

export const ANNOTATION = 'sandbox.slipway/';

/** A delay that an annotation sets, in milliseconds or as `never`. */
export function delayOf(
  object: KubeObject | undefined,
  name: 'start' | 'stop' | 'cleanup' | 'unmount' | 'detach',
): number {
  const value = object?.metadata.annotations?.[`${ANNOTATION}${name}-ms`];
  return value === 'never' ? Infinity : Number(value) || 0;
}

export function readyOf(object: Node | Pod | undefined): string | undefined {
  return object?.status?.conditions?.find(({ type }) => type === 'Ready')?.status;
}
