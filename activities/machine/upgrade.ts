import { driverOf } from '../../adapters/drivers/assignment.js';
import type { Installing, Upgrade } from '../../adapters/drivers/driver.js';
import { ownNode, pinnedNode, updateNode } from '../../adapters/kubernetes/nodes.js';
import { Outage, Refusal } from '../../model/basics/errors.js';
import { installedMark, markInstalled } from '../../model/cluster/marks.js';
import { NO_CONFIG } from '../../model/machine/reasons.js';
import type { Baseline } from '../../model/machine/steps.js';
import { blocked, CLEARED, failed, MET, type Obstacle, waiting } from '../../model/machine/verdict.js';
import { isNewerThanServer, isVersion } from '../../model/machine/version.js';
import { type Context, callOf, commandOf, observe, type Step } from './context.js';
import { wrongMachine } from './presence.js';
import { checkBeforeCall, isOnNewBoot, nodeOnNewBoot } from './release.js';

/** The next machine would meet the same. */
const stopsTheRest = (reason: string): Obstacle => ({ ...blocked(reason), keepsSlot: true });

function upgradeOf(context: Context): Upgrade {
  const { upgrade, name } = driverOf(context);
  if (!upgrade) throw new Refusal(`The ${name} driver cannot do an upgrade`);
  return upgrade;
}

/** Whatever can fail before the drain should. A machine that does not answer is left for the drain to judge. */
export const stage: Step<'stage'> = async (context) => {
  const { cluster, machine, operation, parked, signal } = context;
  const { target = {} } = operation;
  const upgrade = upgradeOf(context);
  if (upgrade.ofKubelet && target.version && !machine.controlPlane) {
    const { gitVersion } = await cluster.kube.get<{ gitVersion: string }>('/version', { signal });
    if (isNewerThanServer(target.version, gitVersion)) {
      return stopsTheRest(`Its kubelet would be newer than the API server, which still runs ${gitVersion}`);
    }
  }
  const runs = upgrade.stage && (await observe(context)).state === 'running';
  const trouble = runs && (await upgrade.stage?.(machine, target, callOf(context)));
  if (trouble) return stopsTheRest(trouble);
  return parked ? CLEARED : MET;
};

/** It is met when only a reboot is left to do, or once the install has rebooted the machine by itself. */
export const install: Step<'install'> = async (context, before) => {
  const { machine, operation, memory, attempt } = context;
  const upgrade = upgradeOf(context);
  if (memory.failed?.attempt === attempt) return stopsTheRest(memory.failed.reason);
  if (memory.failed) Object.assign(memory, { failed: undefined, firstAttempt: attempt });
  const observed = await observe(context);
  if (observed.state === 'stranger') return wrongMachine(observed.detail);
  if (observed.state === 'released') return failed(NO_CONFIG);
  if (observed.state === 'silent' || observed.state === 'off') {
    const detail = 'detail' in observed ? observed.detail : 'its power is off';
    return waiting(`Waiting for it to come back from its upgrade: ${detail}`, { clock: 'restart' });
  }
  if (observed.state === 'queued') return waiting(`Waiting for its manager: ${observed.detail}`, { clock: 'queued' });
  if (observed.state === 'busy') return waiting(`Upgrading: ${observed.detail}`);

  const rebooted = isOnNewBoot(observed, before) || Boolean(nodeOnNewBoot(context, before));
  const obstacle = !rebooted && memory.begunIn === undefined && (await checkBeforeCall(context, before));
  if (obstacle) return obstacle;
  // A retry must find the script or the install that is under way, and not start another.
  memory.firstAttempt ??= attempt;
  const command = {
    ...commandOf({ ...context, attempt: memory.firstAttempt }, 'upgrade', { bootId: before.bootId }),
    target: operation.target ?? {},
    rebooted,
  };
  const progress = await upgrade.install(machine, {
    ...command,
    once: onceOn(context, before),
    begun: memory.begunIn === attempt,
  });
  memory.begunIn = attempt;
  if (progress.is === 'installed') return MET;
  if (progress.is === 'working') return waiting(`Upgrading: ${progress.detail}`);
  const reason = `${progress.detail}. ${rebooted ? 'Send' : 'It was not rebooted. Send'} retry to try again`;
  memory.failed = { attempt, reason };
  return stopsTheRest(reason);
};

/** Kept on the Node, where every worker and every later operation finds it. */
function onceOn(context: Context, { bootId, nodeBootId }: Baseline): Installing['once'] {
  const { cluster, operation } = context;
  const boot = bootId ?? nodeBootId;
  const mark = `${boot} ${operation.target?.version}`;
  // With no signal: an order must not come between the mark and the call.
  async function set(value: string | null): Promise<boolean> {
    const node = await pinnedNode({ ...context, signal: undefined }, 'live');
    let changed = false;
    const patchFor = (now: NonNullable<typeof node>) => {
      const earlier = installedMark(now) ?? null;
      changed = earlier !== value;
      if (value && changed && earlier?.startsWith(`${boot} `)) {
        const why =
          'A second install would overwrite the system that it falls back to. Cancel this, and reboot it first';
        throw new Refusal(`${earlier.split(' ')[1]} was installed on this boot. ${why}`);
      }
      return changed ? markInstalled(now, value) : undefined;
    };
    if (!node || !(await updateNode(cluster, node, patchFor))) throw new Outage('its Node is gone');
    return changed;
  }
  return { claim: () => set(mark), release: async () => void (await set(null)) };
}

export const proveVersion: Step<'proveVersion'> = async (context) => {
  const { cluster, machine, operation, signal } = context;
  const { version } = operation.target ?? {};
  const node = await ownNode(context);
  if (!node) return waiting('Its Node has just been deleted', { clock: 'unreachable' });
  await updateNode(cluster, node, (now) => (installedMark(now) ? markInstalled(now, null) : undefined), signal);
  if (!version) return MET;
  const running = await upgradeOf(context).versionOf(machine, node, callOf(context));
  if (running === undefined) return waiting('Waiting for it to say which version it runs', { keepsSlot: true });
  if (isVersion(running, version)) return MET;
  return stopsTheRest(`It came back on ${running}, and not on ${version}. It is not tried again until you send retry`);
};
