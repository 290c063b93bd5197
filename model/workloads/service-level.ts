/** What a machine could do before it was touched, and what it cannot do yet. */
import { z } from 'zod';
import { runsOn } from '../cluster/daemons.js';
import { isDisplaced, marksOf } from '../cluster/marks.js';
import { isReady } from '../cluster/node.js';
import { type DaemonSet, type Node, nameOf, type Pod } from '../cluster/objects.js';
import { controllerOf, HELPER, isActive, isFinished, isServing, isStatic, runOf } from '../cluster/pod.js';
import { parseQuantity } from '../placement/resources.js';
import { ownerOf } from './residents.js';
import type { Displaced } from './workload.js';

export interface ServiceLevel {
  /** By owner: how each Ready pod looked that goes down with the machine. */
  residents: Record<string, string>;
  /** What it had to give to pods, and the taints that kept pods off it. */
  allocatable?: Record<string, string>;
  taints?: string[];
  /** What its drain took, and can run again only once it is back. */
  awaited?: Displaced[];
  drainedAt?: number;
}

const stored = z.object({
  residents: z.record(z.string(), z.string()),
  allocatable: z.record(z.string(), z.string()).optional(),
  taints: z.array(z.string()).optional(),
  awaited: z.array(z.custom<Displaced>(isDisplaced)).optional(),
  drainedAt: z.int().optional(),
});

/** From an annotation, which may have been edited. */
export const serviceLevelIn = (given: unknown): ServiceLevel | undefined => stored.safeParse(given).data;

/** Firmware and kernels keep a little more or less for themselves from one boot to the next. */
const AS_MUCH = 0.9;
const STATIC = 'static pod ';

/** A static pod is named after its Node, which may come back under another name. */
function keyOf(pod: Pod): string {
  return isStatic(pod) ? STATIC + nameOf(pod).replace(new RegExp(`-${pod.spec?.nodeName}$`), '') : ownerOf(pod);
}

function barsOn({ spec }: Node): string[] {
  const isBar = ({ key, effect }: { key: string; effect: string }): boolean =>
    effect !== 'PreferNoSchedule' && key !== 'node.kubernetes.io/unschedulable';
  return (spec?.taints ?? []).filter(isBar).map(({ key }) => key);
}

export function serviceLevelOf(node: Node, pods: readonly Pod[], awaited: Displaced[]): ServiceLevel {
  const offered = Object.entries(node.status?.allocatable ?? {}).filter(([name]) => name !== 'ephemeral-storage');
  return {
    residents: Object.fromEntries(
      pods.filter((pod) => isServing(pod) && !pod.metadata.labels?.[HELPER]).map((pod) => [keyOf(pod), runOf(pod)]),
    ),
    allocatable: Object.fromEntries(offered.filter(([, amount]) => parseQuantity(amount) > 0)),
    taints: barsOn(node),
    awaited: awaited.length > 0 ? awaited : undefined,
    drainedAt: marksOf(node)?.drainedAt,
  };
}

/** With no level to go by, a DaemonSet counts if it is Ready anywhere. */
export function missingPods(
  node: Node,
  pods: readonly Pod[],
  daemonSets: DaemonSet[],
  before?: ServiceLevel,
): string[] {
  const daemons = daemonSets.filter((daemonSet) => runsOn(daemonSet, node));
  const present = pods.filter((pod) => !isFinished(pod));
  const expected = before
    ? Object.keys(before.residents)
    : [
        ...daemons.filter(({ status }) => status?.numberReady).map(({ metadata }) => metadata.uid),
        ...present.filter(isStatic).map(keyOf),
      ];
  return expected.flatMap((key) => {
    const own = present.filter((pod) => keyOf(pod) === key);
    if (own.some((pod) => isServing(pod) && runOf(pod) !== before?.residents[key])) return [];
    const daemon = daemons.find(({ metadata }) => metadata.uid === key);
    if (own.length > 0) return own.map(nameOf);
    return daemon ? [`the DaemonSet ${nameOf(daemon)}`] : key.startsWith(STATIC) ? [`the ${key}`] : [];
  });
}

/** Why it cannot take the pods that it could before. */
export function lostAbilities(node: Node, before: ServiceLevel): string[] {
  const now = node.status?.allocatable ?? {};
  const shrunk = Object.entries(before.allocatable ?? {}).filter(
    ([name, amount]) => parseQuantity(now[name] ?? '0') < parseQuantity(amount) * (name.includes('/') ? 1 : AS_MUCH),
  );
  const taints = barsOn(node).filter((key) => before.taints && !before.taints.includes(key));
  return [
    ...shrunk.map(([name, amount]) => `it offers ${now[name] ?? 0} of ${name}, and had ${amount}`),
    ...taints.map((key) => `it has the new taint ${key}`),
  ];
}

/** By `namespace/name`: how many of each DaemonSet's pods run on Nodes in service, and are not Ready. */
export function unreadyDaemons(pods: readonly Pod[], node: (name: string) => Node | undefined): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const pod of pods) {
    const owner = controllerOf(pod);
    if (owner?.kind !== 'DaemonSet' || pod.status?.phase !== 'Running' || !isActive(pod) || isServing(pod)) continue;
    const host = node(pod.spec?.nodeName ?? '');
    if (!host || !isReady(host) || marksOf(host)?.drainedAt || marksOf(host)?.sealed) continue;
    const name = `${pod.metadata.namespace}/${owner.name}`;
    counts[name] = (counts[name] ?? 0) + 1;
  }
  return counts;
}
