import { HOME_NAMESPACE } from '../../model/cluster/marks.js';
import { hasCode, ignoring, type KubeClient } from './client.js';
import { pathOf, type Resource } from './paths.js';

export function createIn<T>(kube: KubeClient, namespace: string, resource: Resource, object: unknown): Promise<T> {
  return namespace === HOME_NAMESPACE
    ? createAtHome(kube, resource, object)
    : kube.create(pathOf(resource, { namespace }), object);
}

export async function createHome(kube: KubeClient): Promise<void> {
  await kube.create(pathOf('namespaces'), { metadata: { name: HOME_NAMESPACE } }).catch(ignoring(409));
}

/** Creates an object in Slipway's own namespace, and the namespace too on first use. */
export async function createAtHome<T>(kube: KubeClient, resource: Resource, object: unknown): Promise<T> {
  const path = pathOf(resource, { namespace: HOME_NAMESPACE });
  try {
    return await kube.create(path, object);
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    await createHome(kube);
    return kube.create(path, object);
  }
}
