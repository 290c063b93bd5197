import { Room } from '../../model/placement/room.js';
import { startControlPlane } from '../../sandbox/control-plane.js';
import { randomScenario, type Scenario } from './clusters.js';
import { Judge } from './judge.js';
import { Random } from './random.js';

export interface Case {
  seed: number;
  load: number;
  /** Whether every displaced pod found a place. */
  scheduler: boolean;
  model: boolean;
}

export interface Mistakes {
  seeds: number[];
  /** The clusters in which this mistake could be made. */
  of: number;
}

export interface Comparison {
  cases: Case[];
  /** "Fits", where the scheduler left a pod pending. */
  falseFits: Mistakes;
  /** "No room", where the scheduler placed every pod. */
  falseNoRoom: Mistakes;
}

export function modelFits({ layout, leaving }: Scenario): boolean {
  return new Room(layout, { moves: () => true }).remove(leaving).homeless.length === 0;
}

export async function compareWithScheduler(options: {
  seeds: number[];
  onCase?: (one: Case) => void;
}): Promise<Comparison> {
  // These nodes have no kubelets to send heartbeats.
  const controlPlane = await startControlPlane({ audit: false, nodeMonitorGraceSeconds: 3600 });
  const cases: Case[] = [];
  try {
    const judge = new Judge(controlPlane.kube);
    for (const seed of options.seeds) {
      const scenario = randomScenario(seed);
      const homeless = await judge.homeless(scenario, new Random(-seed));
      const one = { seed, load: scenario.load, scheduler: homeless.length === 0, model: modelFits(scenario) };
      cases.push(one);
      options.onCase?.(one);
    }
  } finally {
    await controlPlane.stop();
  }
  const mistakes = (truth: boolean): Mistakes => {
    const possible = cases.filter(({ scheduler }) => scheduler === truth);
    return { seeds: possible.filter(({ model }) => model !== truth).map(({ seed }) => seed), of: possible.length };
  };
  return { cases, falseFits: mistakes(false), falseNoRoom: mistakes(true) };
}
