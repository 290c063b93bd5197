import { container, HOSTNAME, type PodSpec, ZONE } from './objects.js';
import type { Random } from './random.js';

export const GPU = 'example.com/gpu';
export const GPU_TAINT = { key: 'gpu', value: 'yes', effect: 'NoSchedule' };

/** Pods with no rule of their own are the most common, as in real clusters. */
const TRAITS = [
  ...(['plain', 'plain', 'plain', 'plain', 'plain', 'plain', 'init', 'sidecar', 'pod-level'] as const),
  ...(['selector', 'node-affinity', 'gpu', 'port', 'zonal-disk', 'follower'] as const),
  ...(['host-anti-affinity', 'zone-anti-affinity', 'zone-spread', 'host-spread'] as const),
];

export interface Workload {
  app: string;
  trait: (typeof TRAITS)[number];
  /** What one replica asks for in all, in millicores and MiB. */
  cpu: number;
  memory: number;
  replicas: number;
  /** The app that a follower must share a zone with. */
  leader: string;
  spec: Partial<PodSpec>;
}

export function randomWorkload(random: Random, app: string, leader: string, port: number): Workload {
  const trait = random.pick(TRAITS);
  const cpu = random.pick([100, 250, 250, 500, 500, 500, 1000, 1000, 1500, 2000]);
  const memory = cpu * random.pick([1, 2, 2, 4, 4, 6]);
  const replicas = random.int(1, { 'zone-anti-affinity': 2, 'host-anti-affinity': 4, port: 4 }[trait as string] ?? 6);
  const workload = { app, trait, cpu, memory, replicas, leader };
  const asks = (share: number, name = 'app') =>
    container(name, { cpu: `${cpu * share}m`, memory: `${memory * share}Mi` });
  const about = (topologyKey: string, target = app) => ({
    topologyKey,
    labelSelector: { matchLabels: { app: target } },
  });
  const required = <T>(rule: T) => ({ requiredDuringSchedulingIgnoredDuringExecution: rule });
  const spread = (key: string) => ({
    topologySpreadConstraints: [
      {
        ...about(key),
        maxSkew: random.int(1, 2),
        whenUnsatisfiable: 'DoNotSchedule',
        nodeTaintsPolicy: random.pick(['Honor', 'Ignore']),
        minDomains: random.pick([undefined, undefined, 3]),
      },
    ],
  });
  const notInZoneA = { matchExpressions: [{ key: ZONE, operator: 'NotIn', values: ['a'] }] };
  const particulars: Record<Workload['trait'], Partial<PodSpec>> = {
    plain: {},
    'zonal-disk': {},
    init: { containers: [asks(0.5)], initContainers: [asks(1, 'init')] },
    sidecar: { containers: [asks(0.5)], initContainers: [{ ...asks(0.5, 'proxy'), restartPolicy: 'Always' }] },
    'pod-level': { containers: [asks(0.5)], resources: asks(1).resources },
    selector: { nodeSelector: { disk: 'ssd' } },
    'node-affinity': { affinity: { nodeAffinity: required({ nodeSelectorTerms: [notInZoneA] }) } },
    gpu: { containers: [asks(1), container('gpu', { [GPU]: '1' })], tolerations: [GPU_TAINT] },
    port: { containers: [{ ...asks(1), ports: [{ containerPort: port, hostPort: port }] }] },
    follower: { affinity: { podAffinity: required([about(ZONE, leader)]) } },
    'host-anti-affinity': { affinity: { podAntiAffinity: required([about(HOSTNAME)]) } },
    'zone-anti-affinity': { affinity: { podAntiAffinity: required([about(ZONE)]) } },
    'zone-spread': spread(ZONE),
    'host-spread': spread(HOSTNAME),
  };
  // The scheduler gives these to the pods of any controller, and the pods here have none.
  const topologySpreadConstraints = [
    { ...about(HOSTNAME), maxSkew: 3, whenUnsatisfiable: 'ScheduleAnyway' },
    { ...about(ZONE), maxSkew: 5, whenUnsatisfiable: 'ScheduleAnyway' },
  ];
  return { ...workload, spec: { containers: [asks(1)], topologySpreadConstraints, ...particulars[trait] } };
}
