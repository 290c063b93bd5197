import type { Displaced } from '../workloads/workload.js';
import type { Node, Taint } from './objects.js';

export const HOME_NAMESPACE = 'slipway';

export const ANNOTATIONS = {
  operation: 'slipway/operation',
  marks: 'slipway/marks',
  hold: 'slipway/hold',
  grace: 'slipway/grace',
  disposable: 'slipway/disposable',
  bmc: 'slipway/bmc',
  ssh: 'slipway/ssh',
  suspended: 'slipway/suspended',
  returned: 'slipway/returned',
  replaces: 'slipway/replaces',
  installed: 'slipway/installed',
  givenUp: 'slipway/given-up',
  leftBy: 'slipway/left-by',
  drained: 'slipway/drained',
} as const;

const OUT_OF_BALANCERS = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const KEEP_FROM_AUTOSCALER = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';
export const KEEP_FROM_KARPENTER = 'karpenter.sh/do-not-disrupt';
const QUEUED: Taint = { key: 'slipway/queued', effect: 'PreferNoSchedule' };
const OUT_OF_SERVICE: Taint = { key: 'node.kubernetes.io/out-of-service', value: 'nodeshutdown', effect: 'NoExecute' };

/**
 * What Slipway did to a Node. It is written in the same patch as the marks themselves, so whatever crashes, exactly
 * these can be undone. A flag is set only where Slipway made the change: a cordon that was there before has none.
 */
export interface Marks {
  cordoned?: boolean;
  outOfBalancers?: boolean;
  queued?: boolean;
  outOfService?: boolean;
  keptFromAutoscaler?: boolean;
  keptFromKarpenter?: boolean;
  /** The value that the autoscaler's annotation had before. */
  autoscalerWas?: string;
  /** The machine will not come back, so its Node is no place for a volume's data. */
  leaving?: boolean;
  drainedAt?: number;
  /** Of the slot with which its drain last went on. */
  ticket?: number;
  displaced?: Displaced[];
  /** Its local data's grace, as it was while its pods were there to show what they keep. */
  graced?: { until: number; text: string };
  /** The claims on its disks that its pods had, since they may be gone by the last check. */
  claims?: Record<string, 'data' | 'disposable'>;
  /** The name that its operation knows it by, where it has come back under another. */
  heldAs?: string;
  /** It is past the point of no return. */
  sealed?: boolean;
}

export type Wanted = Omit<Marks, 'autoscalerWas' | 'keptFromKarpenter'>;

/** What an earlier operation noted says nothing about this one. Its marks are still Slipway's to undo. */
const NO_FACTS: Marks = {
  leaving: undefined,
  drainedAt: undefined,
  ticket: undefined,
  displaced: undefined,
  graced: undefined,
  claims: undefined,
  heldAs: undefined,
  sealed: undefined,
};

export interface NodePatch {
  metadata: {
    resourceVersion?: string;
    labels: Record<string, string | null>;
    annotations: Record<string, string | null>;
  };
  spec: { unschedulable?: true | null; taints?: Taint[] };
}

export const holderOf = (node: Node): string | undefined => node.metadata.annotations?.[ANNOTATIONS.operation];

export const isKarpenters = ({ metadata: { labels = {}, finalizers = [] } }: Node): boolean =>
  finalizers.includes('karpenter.sh/termination') || 'karpenter.sh/nodepool' in labels;

const FLAGS = [
  'cordoned',
  'outOfBalancers',
  'queued',
  'outOfService',
  'keptFromAutoscaler',
  'keptFromKarpenter',
] as const;

const isText = (value: unknown): boolean => typeof value === 'string';
const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isTime = (value: unknown): boolean => typeof value === 'number' && !Number.isNaN(new Date(value).getTime());

export function isDisplaced(value: unknown): boolean {
  const { kind, name, uid, pods, uids, ready, graceMs }: Partial<Displaced> = Object(value);
  return isTexts([kind, name, uid]) && isTexts(pods) && isTexts(uids) && Number.isInteger(ready) && isTime(graceMs);
}

/** A mark counts only as Slipway itself writes it. There is no schema here, since workflows load this file. */
function marksIn(given: Marks | undefined): Marks {
  const marks = { ...given };
  const { displaced, graced, claims } = marks;
  for (const flag of FLAGS) if (marks[flag] !== true) delete marks[flag];
  for (const key of ['autoscalerWas', 'heldAs'] as const) if (!isText(marks[key])) delete marks[key];
  if (!isTime(marks.drainedAt)) delete marks.drainedAt;
  if (!Array.isArray(displaced) || !displaced.every(isDisplaced)) delete marks.displaced;
  if (!isTime(graced?.until) || !isText(graced?.text)) delete marks.graced;
  if (!claims || typeof claims !== 'object') delete marks.claims;
  return marks;
}

export function marksOf(node: Node): Marks | undefined {
  const text = node.metadata.annotations?.[ANNOTATIONS.marks];
  try {
    return text === undefined ? undefined : marksIn(JSON.parse(text));
  } catch {
    // Edited by hand: with no record of its own marks, Slipway undoes none.
    return {};
  }
}

export const isOpen = ({ metadata, spec }: Node): boolean =>
  !spec?.unschedulable || !(OUT_OF_BALANCERS in (metadata.labels ?? {}));

/** Says who undid Slipway's marks, from a Node that was read with its managed fields. */
export function whoOpened(node: Node): string {
  const what = node.spec?.unschedulable ? `takes off ${OUT_OF_BALANCERS}` : 'uncordons it';
  const since = (marksOf(node)?.drainedAt ?? 0) - 1000;
  const others = (node.metadata.managedFields ?? []).filter(
    ({ manager, subresource }) => manager !== 'slipway' && !subresource,
  );
  const owners = others.filter(({ fieldsV1 }) => JSON.stringify(fieldsV1).includes('"f:unschedulable"'));
  const recent = others.filter(({ time = '' }) => Date.parse(time) >= since);
  const names = (entries: typeof others): string => [...new Set(entries.map(({ manager }) => manager))].join(', ');
  if (owners.length > 0) return `the field manager ${names(owners)} ${what} again`;
  // Kubernetes keeps no record of who only removed a field.
  const suspects =
    recent.length > 0
      ? `the field managers that have written to it since are ${names(recent)}`
      : 'it left no field manager, so see the audit log';
  return `something ${what} again: ${suspects}`;
}

/** The resource version makes the patch fail if the Node has changed or been replaced since it was read. */
export function emptyPatch({ metadata }: Node): NodePatch {
  return { metadata: { resourceVersion: metadata.resourceVersion, labels: {}, annotations: {} }, spec: {} };
}

/** The patch that adds these marks, or `undefined` where all are there. */
export function marking(node: Node, operation: string, wanted: Wanted): NodePatch | undefined {
  const { cordoned, outOfBalancers, queued, outOfService, keptFromAutoscaler, ...facts } = wanted;
  const { labels = {}, annotations = {} } = node.metadata;
  const stale = holderOf(node) !== operation && NO_FACTS;
  const marks: Marks = { ...marksOf(node), ...stale, ...facts };
  const patch = emptyPatch(node);

  const taint = (added: Taint, flag: 'queued' | 'outOfService'): void => {
    const taints = patch.spec.taints ?? node.spec?.taints ?? [];
    if (taints.some(({ key, effect }) => key === added.key && effect === added.effect)) return;
    patch.spec.taints = [...taints, added];
    marks[flag] = true;
  };
  if (queued) taint(QUEUED, 'queued');
  if (outOfService) taint(OUT_OF_SERVICE, 'outOfService');
  if (cordoned && !node.spec?.unschedulable) {
    patch.spec.unschedulable = true;
    marks.cordoned = true;
  }
  if (outOfBalancers && !(OUT_OF_BALANCERS in labels)) {
    patch.metadata.labels[OUT_OF_BALANCERS] = 'true';
    marks.outOfBalancers = true;
  }
  if (keptFromAutoscaler && annotations[KEEP_FROM_AUTOSCALER] !== 'true') {
    patch.metadata.annotations[KEEP_FROM_AUTOSCALER] = 'true';
    marks.keptFromAutoscaler = true;
    marks.autoscalerWas = annotations[KEEP_FROM_AUTOSCALER];
  }
  if (keptFromAutoscaler && isKarpenters(node) && annotations[KEEP_FROM_KARPENTER] !== 'true') {
    patch.metadata.annotations[KEEP_FROM_KARPENTER] = 'true';
    marks.keptFromKarpenter = true;
  }

  const changes = [patch.spec, patch.metadata.labels, patch.metadata.annotations].flatMap(Object.keys);
  const text = JSON.stringify(marks);
  if (changes.length === 0 && holderOf(node) === operation && annotations[ANNOTATIONS.marks] === text) return undefined;
  Object.assign(patch.metadata.annotations, { [ANNOTATIONS.operation]: operation, [ANNOTATIONS.marks]: text });
  return patch;
}

/**
 * The patch that lets go of a Node, or `undefined` where this operation does not hold it. With `keepClosed` it stays
 * cordoned and out of the load balancers, for a machine whose state nobody knows.
 */
export function unmarking(node: Node, operation: string, keepClosed: boolean): NodePatch | undefined {
  if (holderOf(node) !== operation) return undefined;
  const marks = marksOf(node) ?? {};
  const patch = emptyPatch(node);
  patch.metadata.annotations = { [ANNOTATIONS.operation]: null, [ANNOTATIONS.marks]: null };
  if (marks.keptFromAutoscaler) patch.metadata.annotations[KEEP_FROM_AUTOSCALER] = marks.autoscalerWas ?? null;
  if (marks.keptFromKarpenter) patch.metadata.annotations[KEEP_FROM_KARPENTER] = null;
  if (marks.cordoned && !keepClosed) patch.spec.unschedulable = null;
  if (marks.outOfBalancers && !keepClosed) patch.metadata.labels[OUT_OF_BALANCERS] = null;

  const ours = [marks.queued && QUEUED.key, marks.outOfService && OUT_OF_SERVICE.key];
  if (ours.some(Boolean)) patch.spec.taints = (node.spec?.taints ?? []).filter(({ key }) => !ours.includes(key));
  return patch;
}

/** The boot on which an install was started, and its version. It outlives the operation, as the install does. */
export const installedMark = (node: Node): string | undefined => node.metadata.annotations?.[ANNOTATIONS.installed];

export function markInstalled(node: Node, mark: string | null): NodePatch {
  const patch = emptyPatch(node);
  patch.metadata.annotations[ANNOTATIONS.installed] = mark;
  return patch;
}

/** The trigger that has no remedy left for the machine, and has cordoned it. */
export const givenUpBy = (node: Node): string | undefined => node.metadata.annotations?.[ANNOTATIONS.givenUp];

export function markGivenUp(node: Node, trigger: string | null): NodePatch {
  const patch = emptyPatch(node);
  patch.metadata.annotations[ANNOTATIONS.givenUp] = trigger;
  if (trigger) patch.spec.unschedulable = true;
  patch.metadata.annotations[ANNOTATIONS.leftBy] = null;
  return patch;
}

/** What the annotation `slipway/returned` says once an operator has uncordoned the Node. */
export const KEPT = 'kept';

export const isUndecided = (node: Node): boolean =>
  (node.metadata.annotations?.[ANNOTATIONS.returned] ?? KEPT) !== KEPT;

/** Its machine was removed unwiped and has come back. */
export const isQuarantined = (node: Node): boolean => isUndecided(node) && Boolean(node.spec?.unschedulable);

/** The trigger whose remedy failed and left it cordoned. The next operation that brings it back lifts that cordon. */
export const leftBy = (node: Node): string | undefined => node.metadata.annotations?.[ANNOTATIONS.leftBy];

export function leaving(node: Node, operation: string, trigger: string): NodePatch | undefined {
  const patch = unmarking(node, operation, false);
  if (patch?.spec.unschedulable !== null) return patch;
  patch.spec.unschedulable = true;
  patch.metadata.annotations[ANNOTATIONS.leftBy] = trigger;
  return patch;
}

/** The patch that lets go of a Node that has passed the checks for a return to service. */
export function opening(node: Node, operation: string, { wiped }: { wiped: boolean }): NodePatch | undefined {
  const patch = unmarking(node, operation, false);
  const isCleansed = wiped && isQuarantined(node);
  if (!patch || !(leftBy(node) || isCleansed)) return patch;
  patch.spec.unschedulable = null;
  patch.metadata.annotations[isCleansed ? ANNOTATIONS.returned : ANNOTATIONS.leftBy] = null;
  return patch;
}

/** The patch that takes back Slipway's out-of-service taint, so that a machine that is up again can run pods. */
export function backInService(node: Node): NodePatch | undefined {
  const { outOfService, ...marks } = marksOf(node) ?? {};
  if (!outOfService) return undefined;
  const patch = emptyPatch(node);
  patch.metadata.annotations[ANNOTATIONS.marks] = JSON.stringify(marks);
  patch.spec.taints = (node.spec?.taints ?? []).filter(({ key }) => key !== OUT_OF_SERVICE.key);
  return patch;
}
