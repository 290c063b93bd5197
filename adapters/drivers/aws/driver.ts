import { toMs } from '../../../model/basics/duration.js';
import { Refusal } from '../../../model/basics/errors.js';
import type { Machine, Observation } from '../../../model/machine/machine.js';
import type { Command, DriverContext, MachineDriver } from '../driver.js';
import { AwsApi } from './api.js';
import { checkPlan, shrinks } from './check.js';
import { NotThisInstance, Rejected } from './errors.js';
import { Groups } from './groups.js';
import { groupOf, Instances, isLeaving, type View } from './instances.js';
import type { Settings } from './settings.js';
import { Terminator } from './terminator.js';

export function createDriver(settings: Settings, context: DriverContext): MachineDriver {
  const api = new AwsApi(settings, context);
  const instances = new Instances(api, settings, context);
  const groups = new Groups(api);
  const terminator = new Terminator(api, instances, toMs(settings.readLag));

  async function observationOf(view: View): Promise<Observation> {
    const power = view.ec2?.State?.Name;
    const { LifecycleState: lifecycle, AutoScalingGroupName: group = '' } = view.member ?? {};
    if (!view.ec2 || power === 'terminated') return { state: 'released' };
    if (power === 'shutting-down' || power === 'stopping') return { state: 'busy', detail: `${view.id} is ${power}.` };
    if (lifecycle === 'Terminating:Retained') {
      return {
        state: 'queued',
        detail: `${group} retains ${view.id}, as its lifecycle hook failed. Terminate it by hand.`,
      };
    }
    if (lifecycle === 'Terminating:Wait') {
      const hooks = (await groups.describeHooks(group, 'TERMINATING')) || `a lifecycle hook of ${group}`;
      return { state: 'queued', detail: `${view.id} is held in ${lifecycle} by ${hooks}.` };
    }
    if (isLeaving(view)) return { state: 'busy', detail: `${view.id} is ${lifecycle} in ${group}.` };
    return { state: power === 'stopped' ? 'off' : 'running' };
  }

  /** A dead machine must go even where its group may not shrink. The group then replaces it. */
  async function dropFromGroup(machine: Machine, { kind, signal }: Command): Promise<void> {
    await terminator.terminate(machine, shrinks(kind), signal).catch((error: unknown) => {
      if (!(error instanceof Rejected && error.message.includes('min size'))) throw error;
      return terminator.terminate(machine, false, signal);
    });
  }

  return {
    effect: 'terminates',
    instead: { upgrade: "Put the new image in the group's launch template, and recycle" },
    seesOnlyPower: true,
    check: (kind, machines, { signal }) => checkPlan({ api, instances, groups }, kind, machines, signal),

    async observe(machine, { signal, unchecked }) {
      try {
        const view = await instances.find(machine, signal);
        if (unchecked && !view.ec2) throw new Refusal(`AWS does not list ${view.name}, and was never seen to.`);
        return await observationOf(view);
      } catch (error) {
        if (error instanceof NotThisInstance) return { state: 'stranger', detail: error.message };
        throw error;
      }
    },

    /** The group's name, which a terminated instance soon stops telling. */
    async backup(machine, { signal }) {
      return groupOf(await instances.find(machine, signal));
    },

    release: (machine, { kind, signal }) => terminator.terminate(machine, shrinks(kind), signal),

    async replacements(machine, { saved, since, signal }) {
      const group = saved || groupOf(await instances.find(machine, signal));
      if (!group) return { providerIds: [], obstacle: `AWS no longer says which group ${machine.name} was in.` };
      const found = await groups.replacements(group, since, signal);
      return { ...found, providerIds: found.providerIds.filter((id) => id !== machine.providerId) };
    },

    async powerOff(machine, command) {
      // The group goes first, as it can only shrink by an instance that it still holds. EC2 then cuts short its hooks.
      await dropFromGroup(machine, command);
      const { id, ec2 } = await instances.find(machine, command.signal);
      if (ec2) await api.terminate(id, command.signal);
    },

    forget: dropFromGroup,
    close: () => api.close(),
  };
}
