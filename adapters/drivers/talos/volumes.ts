import { isUnder } from '../../../model/workloads/host-paths.js';
import type { Resource } from '../protos/generated/cosi_pb.js';
import { VolumeType } from '../protos/generated/talos_pb.js';
import { decode } from '../protos/grpc.js';
import { VOLUMES } from '../protos/resources.js';

/** A reset leaves user volumes alone, but for those that lie on EPHEMERAL or whose key needs STATE. */
export function volumesLost(volumes: (Resource | undefined)[], disposablePaths: readonly string[]): string[] {
  return volumes.flatMap((volume) => {
    const [, sort, name] = /^([ur])-(.+)$/.exec(volume?.metadata?.id ?? '') ?? [];
    if (!name || isUnder(`/var/mnt/${name}`, disposablePaths)) return [];
    const { type, encryptionLockedToState } = decode(VOLUMES.schema, volume?.spec?.protoSpec, 'Talos');
    const what = sort === 'u' ? `the Talos volume /var/mnt/${name}` : `the raw Talos volume ${name}`;
    if (type === VolumeType.DIRECTORY) return [`${what}, which is a directory on EPHEMERAL`];
    return encryptionLockedToState ? [`${what}, whose key is locked to STATE`] : [];
  });
}
