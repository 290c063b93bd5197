import { type Claim, type Node, nameOf, type Pod, type Volume } from './kubernetes.js';
import { matchesNode } from './matching.js';
import { claimsOf, controllerOf, isFinished } from './pod.js';

/** Where storage systems keep their replicas. Their volumes have no node affinity that would give this away. */
const STORAGE_PATHS =
  /^\/(var\/(lib|mnt|local)\/|var\/|mnt\/)(longhorn|rook|openebs|mayastor|linstor[^/]*|piraeus[^/]*|osd|storageos)(\/|$)/;

export interface LocalData {
  /** Names the volume and its claim, or the path and its pod. */
  what: string;
  /** `namespace/name`. */
  claim?: string;
}

export interface Storage {
  nodes: readonly Node[];
  volumes: readonly Volume[];
  claim(name: string): Claim | undefined;
  /** Its machine is going for good, so it is no home for a volume. */
  isLeaving(node: Node): boolean;
}

const claimOf = ({ spec }: Volume): string => `${spec?.claimRef?.namespace}/${spec?.claimRef?.name}`;

/** Finds, for one machine after another, the data that would be lost with it. */
export function localDataFinder(storage: Storage): (node: Node, pods: readonly Pod[]) => LocalData[] {
  const bound = storage.volumes.filter((volume) => {
    const claim = storage.claim(claimOf(volume));
    // A claim that a pod owns is scratch space, and ends with the pod anyway.
    return volume.status?.phase === 'Bound' && !(claim && controllerOf(claim)?.kind === 'Pod');
  });
  const byReach = new Map<string, Volume[]>();
  const onAnyHost = new Map<string, Volume>();
  for (const volume of bound) {
    const reach = volume.spec?.nodeAffinity?.required;
    if (reach) {
      const key = JSON.stringify(reach);
      if (!byReach.get(key)?.push(volume)) byReach.set(key, [volume]);
    } else if (volume.spec?.hostPath) onAnyHost.set(claimOf(volume), volume);
  }
  const describe = (volume: Volume): LocalData => ({
    what: `volume ${nameOf(volume)} of ${claimOf(volume)}`,
    claim: claimOf(volume),
  });

  return (node, pods) => {
    const found: LocalData[] = [];
    for (const volumes of byReach.values()) {
      const reach = volumes[0]?.spec?.nodeAffinity?.required;
      if (!reach || !matchesNode(reach, node)) continue;
      const elsewhere = (other: Node): boolean =>
        other.metadata.name !== node.metadata.name && !storage.isLeaving(other) && matchesNode(reach, other);
      if (!storage.nodes.some(elsewhere)) found.push(...volumes.map(describe));
    }
    for (const pod of pods.filter((pod) => !isFinished(pod))) {
      found.push(
        ...claimsOf(pod)
          .flatMap((claim) => onAnyHost.get(claim) ?? [])
          .map(describe),
      );
      const path = pod.spec?.volumes?.find(({ hostPath }) => STORAGE_PATHS.test(hostPath?.path ?? ''))?.hostPath?.path;
      if (path) found.push({ what: `${path}, which ${nameOf(pod)} keeps` });
    }
    return found;
  };
}
