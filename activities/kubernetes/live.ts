import DataLoader from 'dataloader';
import type { Attachment, KubeObject, Pod, Volume } from '../../model/kubernetes.js';
import type { ClusterCache } from './cache.js';
import type { KubeClient } from './client.js';
import { pathOf, type Resource } from './paths.js';
import { slimPod } from './slim.js';

const GATHER_MS = 100;

/**
 * Answers many callers with one read. A read starts only after each of its callers has asked, so no answer is older
 * than its question; those who ask while one is under way share the next.
 */
export function batched<Key, Value>(
  read: (keys: readonly Key[]) => Promise<(Value | Error)[]>,
  gatherMs = GATHER_MS,
): (key: Key) => Promise<Value> {
  let previous: Promise<unknown> = Promise.resolve();
  const loader = new DataLoader<Key, Value>(
    (keys) => {
      const reading = read(keys);
      previous = reading.catch(() => {});
      return reading;
    },
    { cache: false, batchScheduleFn: (dispatch) => void previous.then(() => setTimeout(dispatch, gatherMs)) },
  );
  return (key) => loader.load(key);
}

/** Reads that bypass the cache, for the last check before something is destroyed. */
export class LiveReads {
  readonly podsOn: (node: string) => Promise<Pod[]>;
  readonly attachments: () => Promise<Attachment[]>;
  readonly volumes: () => Promise<Volume[]>;

  constructor(kube: KubeClient, cache: ClusterCache) {
    const listPods = async (fieldSelector?: string): Promise<Pod[]> =>
      (await kube.list<Pod>(pathOf('pods'), { query: { fieldSelector } }, slimPod)).items;

    this.podsOn = batched(async (nodes) => {
      // Asking for one Node's pods can cost the API server a scan of all pods, so a large batch scans only once.
      if (nodes.length < Math.max(2, cache.nodes.size / 100)) {
        return Promise.all(nodes.map((node) => listPods(`spec.nodeName=${node}`)));
      }
      const byNode = new Map(nodes.map((node): [string, Pod[]] => [node, []]));
      for (const pod of await listPods()) byNode.get(pod.spec?.nodeName ?? '')?.push(pod);
      return nodes.map((node) => byNode.get(node) ?? []);
    });

    const shared = <T extends KubeObject>(resource: Resource): (() => Promise<T[]>) => {
      const load = batched<Resource, T[]>(async (callers) => {
        const { items } = await kube.list<T>(pathOf(resource));
        return callers.map(() => items);
      });
      return () => load(resource);
    };
    this.attachments = shared('volumeattachments');
    this.volumes = shared('persistentvolumes');
  }
}
