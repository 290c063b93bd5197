export const KINDS = ['scale-down', 'delete-cluster', 'recycle', 'reboot', 'join'] as const;
export type Kind = (typeof KINDS)[number];

const MOVING_PHASES = [
  'queued',
  'draining',
  'detaching',
  'rescheduling',
  'leaving',
  'resetting',
  'rejoining',
  'force-removing',
] as const;
export const PARKED_PHASES = ['failed-hardware', 'blocked'] as const;
export const FINAL_PHASES = ['done', 'force-removed', 'cancelled'] as const;
export const PHASES = [...MOVING_PHASES, ...PARKED_PHASES, ...FINAL_PHASES] as const;

export type MovingPhase = (typeof MOVING_PHASES)[number];
export type ParkedPhase = (typeof PARKED_PHASES)[number];
export type FinalPhase = (typeof FINAL_PHASES)[number];
export type Phase = (typeof PHASES)[number];

export const STATES = ['running', 'paused', 'needs-attention', 'succeeded', 'cancelled'] as const;
export type State = (typeof STATES)[number];

export const isParked = (phase: Phase): phase is ParkedPhase => PARKED_PHASES.some((parked) => parked === phase);
export const isFinal = (phase: Phase): phase is FinalPhase => FINAL_PHASES.some((final) => final === phase);

/** The machine comes back, so its Node is kept. */
export const comesBack = (kind: Kind): boolean => kind === 'reboot' || kind === 'recycle';

/** Pods are evicted first. A cluster that is being deleted has nowhere to move them, and a joining machine has none. */
export const drains = (kind: Kind): boolean => kind === 'scale-down' || comesBack(kind);

/** Only these may go unproven: a machine that has to come back cannot do without being reached. */
export const leavesForGood = (kind: Kind): boolean => kind === 'scale-down' || kind === 'delete-cluster';
