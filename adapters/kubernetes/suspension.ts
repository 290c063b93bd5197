import { z } from 'zod';
import { Refusal } from '../../model/basics/errors.js';
import { listSome } from '../../model/basics/finding.js';
import { ANNOTATIONS } from '../../model/cluster/marks.js';
import { isReady } from '../../model/cluster/node.js';
import { type KubeObject, nameOf, type Pod } from '../../model/cluster/objects.js';
import { controllerOf, isFinished, isTerminating, needsPlace } from '../../model/cluster/pod.js';
import type { Controller } from '../../model/operation/policy.js';
import { newerThan } from '../../model/workloads/workload.js';
import type { Cluster } from '../cluster.js';
import { hasCode } from './client.js';
import { pathOf } from './paths.js';

type Scalable = KubeObject & { spec?: { replicas?: number }; status?: { replicas?: number } };

/** On the controller itself, and written in the same patch as its replicas, so that no crash can lose the number. */
const suspensionSchema = z.object({ replicas: z.int32().min(0), by: z.array(z.string()) });
type Suspension = z.output<typeof suspensionSchema>;

/** Enough of a UID to tell controllers apart, since thousands of them pass through a history. */
const shortId = (uid = ''): string => uid.slice(0, 8);

const isPending = ({ status }: Pod): boolean => status?.phase === 'Pending';

export const pathOfController = (controller: Controller): string =>
  pathOf(controller.kind === 'Deployment' ? 'deployments' : 'statefulsets', controller);
export const nameOfController = ({ kind, namespace, name }: Controller): string => `${kind} ${namespace}/${name}`;

export function suspensionOf(object: Scalable): Suspension | undefined {
  const text = object.metadata.annotations?.[ANNOTATIONS.suspended];
  try {
    return text === undefined ? undefined : suspensionSchema.parse(JSON.parse(text));
  } catch {
    throw new Refusal(
      `the annotation ${ANNOTATIONS.suspended} of ${nameOf(object)} is not as Slipway writes it. ` +
        'Give it the replicas that it should have, and remove the annotation',
    );
  }
}

async function update(
  { kube }: Cluster,
  controller: Controller,
  change: (object: Scalable) => { suspension?: Suspension; replicas?: number } | undefined,
): Promise<Scalable | undefined> {
  const path = pathOfController(controller);
  for (;;) {
    const object = await kube.find<Scalable>(path);
    const next = object && change(object);
    if (!next) return object;
    const annotations = { [ANNOTATIONS.suspended]: next.suspension ? JSON.stringify(next.suspension) : null };
    const metadata = { resourceVersion: object.metadata.resourceVersion, annotations };
    try {
      return await kube.patch<Scalable>(path, { metadata, spec: { replicas: next.replicas } });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }
}

/** Scales the controllers to zero, and resolves with what it still waits for until their pods are gone. */
export async function suspend(
  cluster: Cluster,
  operation: string,
  controllers: Controller[],
): Promise<string | undefined> {
  const { pods, replicaSets, nodes } = await cluster.cache.ready();
  // A pod on a dead machine is never seen to stop, and that machine may be the one to remove.
  const mayRun = (pod: Pod): boolean => {
    const node = nodes.get(pod.spec?.nodeName ?? '');
    return !isFinished(pod) && (!isTerminating(pod) || (node !== undefined && isReady(node)));
  };
  const running: string[] = [];
  for (const controller of controllers) {
    const object = await update(cluster, controller, (object) => {
      const { replicas, by } = suspensionOf(object) ?? { replicas: object.spec?.replicas ?? 1, by: [] };
      if (by.includes(operation) && object.spec?.replicas === 0) return undefined;
      return { suspension: { replicas, by: [...new Set([...by, operation])] }, replicas: 0 };
    });
    if (!object) throw new Refusal(`there is no ${nameOfController(controller)}`);
    const owners = [object, ...replicaSets.by('controller', object.metadata.uid)];
    running.push(
      ...owners
        .flatMap(({ metadata }) => pods.by('controller', metadata.uid))
        .filter(mayRun)
        .map(nameOf),
    );
  }
  return running.length > 0 ? `waiting for ${listSome(running.sort())} to stop` : undefined;
}

/** The controllers whose pods run on these machines. One that cannot start here is not expected to elsewhere. */
export async function controllersOn({ cache }: Cluster, machines: string[]): Promise<string[]> {
  const pods = await cache.pods.ready();
  const moving = machines.flatMap((name) => pods.by('node', name)).filter((pod) => needsPlace(pod) && !isPending(pod));
  return [...new Set(moving.map((pod) => shortId(controllerOf(pod)?.uid)))];
}

export interface Displacement {
  since: number;
  /** From `controllersOn`. Where that has been lost, every new pod counts. */
  controllers?: string[];
}

/** Withdraws this operation's claim, unless a pod that it displaced is Pending. The last claim brings the replicas back. */
export async function restore(
  cluster: Cluster,
  operation: string,
  controllers: Controller[],
  displaced: Displacement,
): Promise<string | undefined> {
  const ours = displaced.controllers && new Set(displaced.controllers);
  const pending = newerThan((await cluster.cache.pods.ready()).all(), displaced.since).filter((pod) => {
    const owner = needsPlace(pod) && controllerOf(pod);
    return owner && isPending(pod) && (ours?.has(shortId(owner.uid)) ?? true);
  });
  let waits = false;
  for (const controller of controllers) {
    await update(cluster, controller, (object) => {
      const suspension = suspensionOf(object);
      if (!suspension?.by.includes(operation)) return undefined;
      waits = pending.length > 0 && object.spec?.replicas === 0;
      if (waits) return undefined;
      const by = suspension.by.filter((id) => id !== operation);
      if (by.length > 0) return { suspension: { ...suspension, by } };
      // Somebody who has scaled it meanwhile knows better.
      return { replicas: object.spec?.replicas === 0 ? suspension.replicas : undefined };
    });
    if (waits) return `they stay at zero while displaced pods are Pending: ${listSome(pending.map(nameOf).sort())}`;
  }
  return undefined;
}
