/** Reasons that a workflow gives before its activity has looked, and that the activity gives while they hold. */

import { listSome } from '../basics/finding.js';
import type { Pod } from '../cluster/objects.js';
import { awaitsCleanup, namesOf } from '../cluster/pod.js';
import { destroys, drains, leavesForGood, traitsOf } from '../operation/kinds.js';
import type { Member, Operation } from '../operation/protocol.js';
import type { Observation } from './machine.js';

export const QUEUED = 'Queued for a slot';
/** A machine that is queued for this reason may have no workflow yet. */
export const WORKERS_BUSY = 'Queued: Slipway is busy with the machines that have just started';
export const VOUCH = 'force-remove it again with "Even if it is alive" (--even-if-alive, evenIfAlive)';
export const REJOINING = 'Waiting for its Node to be Ready on the new boot';

/** A pod that has stopped can be kept by another controller's finalizer. */
export function awaitingStop(pods: Pod[], now: number): string {
  const waiting = `Waiting for ${namesOf(pods)} to stop`;
  const uncleaned = pods.filter(awaitsCleanup);
  if (uncleaned.length > 0) return `${waiting}. Its kubelet has yet to clean up after ${namesOf(uncleaned)}`;
  const overdue = pods.filter(({ metadata }) => Date.parse(metadata.deletionTimestamp ?? '') <= now);
  const finalizers = [...new Set(overdue.flatMap(({ metadata }) => metadata.finalizers ?? []))];
  return finalizers.length > 0 ? `${waiting}. Kept by the finalizer ${listSome(finalizers)}` : waiting;
}

export const awaitingDetach = (volumes: string[]): string => `Waiting for volumes to detach: ${listSome(volumes)}`;

export const awaitingReplacements = (controllers: string[]): string =>
  `Waiting for Ready replacements from ${listSome(controllers)}`;

/** A reboot is a power-off and a power-on where the driver has no other way. */
export const rebootsInPlace = ({ kind, abilities }: Operation): boolean =>
  !destroys(kind) && drains(kind) && abilities.reboots;

export function awaitingProof(operation: Operation): string {
  if (rebootsInPlace(operation)) return 'Waiting for it to come back on a new boot';
  return {
    wipes: 'Waiting for it to come back wiped',
    resets: 'Waiting for it to come back without Kubernetes',
    terminates: 'Waiting for the instance to be terminated',
    'powers-off': 'Waiting for its power to be off',
  }[operation.abilities.effect ?? 'wipes'];
}

export function outcomeOf({ kind, abilities }: Operation, unproven?: boolean): string {
  return unproven && leavesForGood(kind)
    ? 'It is out of reach, and its wipe is not proven'
    : traitsOf(kind).outcome(abilities.effect);
}

export function describeOperation({ kind, id, caller, reason }: Operation): string {
  return `${kind} ${id}${caller ? ` by ${caller}` : ''}${reason ? ` (${reason})` : ''}`;
}

/** For a machine that was only to be rebooted or upgraded. */
export const NO_CONFIG =
  'It has come up without its config, and no retry brings that back. Give it a config, or force-remove it';

/** Why a machine that may hold an old system cannot join as it is, and what to do. */
export function notClean({ name, address }: Member, observed: Observation): string | undefined {
  if (observed.state === 'released' && !observed.unproven) return undefined;
  if (observed.state === 'running') {
    return `The machine at ${address} runs a system that is not known to be clean. If it registers as ${name}, join it again, which wipes it first. Otherwise reset it yourself`;
  }
  const detail = 'detail' in observed ? observed.detail : 'it is not seen to be wiped';
  return `${name} is not ready to join: ${detail}. Power it on, or give its new --address. For other hardware, add --replace`;
}
