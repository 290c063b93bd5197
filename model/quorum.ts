import { listSome } from './finding.js';
import type { EtcdMember, Machine } from './machine.js';

const majority = (voters: number): number => Math.floor(voters / 2) + 1;
export const votersOf = (members: readonly EtcdMember[]): EtcdMember[] => members.filter(({ learner }) => !learner);

/** The address decides where it matches, since a name can be left over from a machine that is gone. */
export function memberOf(machine: Machine, members: readonly EtcdMember[]): EtcdMember | undefined {
  return (
    members.find(({ addresses }) => addresses.includes(machine.address ?? '')) ??
    members.find(({ name }) => name === machine.name || name.split('.')[0] === machine.name)
  );
}

/**
 * Why etcd cannot spare this member, if it cannot. One that is `removed` leaves a smaller cluster behind. One that
 * only `stops` still counts towards the majority that the others must make.
 */
export function quorumRisk(
  members: readonly EtcdMember[],
  member: EtcdMember,
  fate: 'removed' | 'stops',
): string | undefined {
  const voters = votersOf(members);
  const others = voters.filter(({ id }) => id !== member.id);
  if (others.length === 0) return `${member.name} is the last etcd member`;

  const healthy = others.filter((other) => other.healthy).length;
  const sick = others.filter((other) => !other.healthy).map(({ name }) => name);
  const who = sick.length > 0 ? `; not healthy: ${listSome(sick)}` : '';
  const healthyNow = voters.filter((voter) => voter.healthy).length;
  if (healthyNow < majority(voters.length)) {
    return `etcd has no quorum: ${healthyNow} of ${voters.length} voters are healthy${who}`;
  }
  const needed = majority(fate === 'removed' ? others.length : voters.length);
  if (healthy >= needed) return undefined;
  return `without ${member.name}, etcd would have ${healthy} of the ${needed} healthy voters that it needs${who}`;
}
