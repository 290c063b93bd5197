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
  /** For a wrong "no room": whether the scheduler too left a pod pending, when the pods came in another order. */
  luck?: boolean;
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

const REPLAYS = 5;

function modelFits({ layout, leaving }: Scenario): boolean {
  return new Room(layout, { moves: () => true }).remove(leaving).homeless.length === 0;
}

export async function compareWithScheduler(options: { seeds: number[] }): Promise<Comparison> {
  // These nodes have no kubelets to send heartbeats.
  const controlPlane = await startControlPlane({ audit: false, nodeMonitorGraceSeconds: 3600 });
  const cases: Case[] = [];
  try {
    const judge = new Judge(controlPlane.kube);
    for (const seed of options.seeds) {
      const scenario = randomScenario(seed);
      const homeless = await judge.homeless(scenario, new Random(-seed));
      const one: Case = { seed, load: scenario.load, scheduler: homeless.length === 0, model: modelFits(scenario) };
      for (let replay = 1; one.scheduler && !one.model && !one.luck && replay <= REPLAYS; replay++) {
        // Nodes and volumes of the last play may still be going, so this one takes other names.
        const again = JSON.parse(JSON.stringify(scenario).replaceAll(`s${seed}-`, `s${seed}r${replay}-`));
        one.luck = (await judge.homeless(again, new Random(seed * REPLAYS + replay))).length > 0;
      }
      cases.push(one);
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
