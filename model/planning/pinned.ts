import { nameOf, type Pod } from '../kubernetes.js';
import { type Layout, Room } from '../placement/room.js';

/** Of these pods, those that no other Node would take however much room it had. They can only run on `node`. */
export function pinnedPods(layout: Layout, node: string, pods: readonly Pod[]): Set<string> {
  const asked = new Set(pods.map(nameOf));
  const weightless = pods.map((pod): Pod => {
    const containers = (pod.spec?.containers ?? []).map((container) => ({ ...container, resources: undefined }));
    const spec = {
      ...pod.spec,
      nodeName: node,
      containers,
      initContainers: [],
      overhead: undefined,
      resources: undefined,
    };
    return { ...pod, spec };
  });
  const others = layout.pods.filter((pod) => pod.spec?.nodeName && !asked.has(nameOf(pod)));
  const room = new Room({ ...layout, pods: [...others, ...weightless] }, { moves: (pod) => asked.has(nameOf(pod)) });
  return new Set(room.ifRemoved([node]).homeless.map(({ pod }) => pod));
}
