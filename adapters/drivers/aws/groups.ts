import type { Activity, AutoScalingGroup, LifecycleHook, Instance as Member } from '@aws-sdk/client-auto-scaling';
import { LRUCache } from 'lru-cache';
import { formatMs, SECOND } from '../../../model/basics/duration.js';
import type { Replacements } from '../driver.js';
import type { AwsApi, Ec2Instance } from './api.js';
import { batched, type Reader } from './batch.js';
import { isLeavingState } from './instances.js';

type Transition = 'LAUNCHING' | 'TERMINATING';

interface Roster {
  group: AutoScalingGroup;
  /** Those of its instances that are not on their way out, oldest first. */
  staying: Ec2Instance[];
  /** Read only while the group is short of instances. */
  activities: Activity[];
}

export function isSuspended({ SuspendedProcesses = [] }: AutoScalingGroup, process: string): boolean {
  return SuspendedProcesses.some(({ ProcessName }) => ProcessName === process);
}

export const weightOf = ({ WeightedCapacity }: { WeightedCapacity?: string }): number => Number(WeightedCapacity ?? 1);

const capacityOf = (members: Member[]): number =>
  members
    .filter(({ LifecycleState }) => !LifecycleState?.includes('Standby'))
    .reduce((sum, member) => sum + weightOf(member), 0);

/** Only instances that EC2 shows too count, since either service can trail the other. */
function isFull({ group: { Instances = [], DesiredCapacity = 0 }, staying }: Roster): boolean {
  const ids = new Set(staying.map(({ InstanceId }) => InstanceId));
  return capacityOf(Instances.filter(({ InstanceId }) => ids.has(InstanceId))) >= DesiredCapacity;
}

/** What Auto Scaling groups are doing: their hooks, and the instances that they launch. */
export class Groups {
  readonly #hooks: LRUCache<string, LifecycleHook[]>;
  readonly #roster: Reader<Roster | undefined>;

  constructor(private readonly api: AwsApi) {
    this.#hooks = new LRUCache({
      max: 1000,
      ttl: 10 * SECOND,
      ignoreFetchAbort: true,
      fetchMethod: (group) => api.hooks(group),
    });
    this.#roster = batched(async (names) => {
      const rosters = await Promise.all((await api.groups(names)).map((group) => this.#readRoster(group)));
      return (name) => rosters.find(({ group }) => group.AutoScalingGroupName === name);
    });
  }

  /** Such as `the lifecycle hook drain-logs (times out after 1h) of nodes`. Empty where there is none. */
  async describeHooks(group: string, transition: Transition, forceRefresh = false): Promise<string> {
    const hooks = ((await this.#hooks.fetch(group, { forceRefresh })) ?? [])
      .filter(({ LifecycleTransition }) => LifecycleTransition?.endsWith(transition))
      .map(
        (hook) => `${hook.LifecycleHookName} (times out after ${formatMs((hook.HeartbeatTimeout ?? 3600) * SECOND)})`,
      );
    return hooks.length > 0 ? `the lifecycle hook ${hooks.join(' and ')} of ${group}` : '';
  }

  async replacements(name: string, since: Date, signal: AbortSignal): Promise<Replacements> {
    const roster = await this.#roster(name, signal);
    if (!roster) return { providerIds: [], obstacle: `The Auto Scaling group ${name} no longer exists.` };
    // EC2 gives launch times in whole seconds.
    const from = Math.floor(since.getTime() / SECOND) * SECOND;
    const launched = roster.staying.filter(({ LaunchTime }) => Number(LaunchTime) >= from);
    return {
      providerIds: launched.map(({ Placement, InstanceId }) => `aws:///${Placement?.AvailabilityZone}/${InstanceId}`),
      obstacle: await this.#obstacle(name, roster, from),
      noMore: isFull(roster)
        ? `${name} has its desired capacity of ${roster.group.DesiredCapacity}, so it launches no more. Raise that, or cancel this machine once it is blocked`
        : undefined,
    };
  }

  async #readRoster(group: AutoScalingGroup): Promise<Roster> {
    const members = (group.Instances ?? []).filter(({ LifecycleState }) => !isLeavingState(LifecycleState));
    const [instances, activities] = await Promise.all([
      this.api.instances(members.flatMap(({ InstanceId }) => InstanceId ?? [])),
      capacityOf(members) < (group.DesiredCapacity ?? 0) ? this.api.activities(group.AutoScalingGroupName ?? '') : [],
    ]);
    const staying = instances
      .filter(({ State }) => State?.Name === 'pending' || State?.Name === 'running')
      .sort((a, b) => Number(a.LaunchTime) - Number(b.LaunchTime));
    return { group, staying, activities };
  }

  async #obstacle(name: string, { group, activities }: Roster, from: number): Promise<string | undefined> {
    if (isSuspended(group, 'Launch')) return `${name} launches nothing, as its Launch process is suspended.`;
    const failed = activities.find(
      ({ StatusCode, Description, StartTime }) =>
        StatusCode === 'Failed' && Description?.startsWith('Launching') && Number(StartTime) >= from,
    );
    if (failed) return `${name} could not launch an instance: ${failed.StatusMessage ?? failed.Description}`;
    const held = group.Instances?.find(({ LifecycleState }) => LifecycleState === 'Pending:Wait');
    return (
      held && `${held.InstanceId} is held by ${(await this.describeHooks(name, 'LAUNCHING')) || 'a lifecycle hook'}.`
    );
  }
}
