import { Room } from '../../model/placement/room.js';
import { randomScenario } from './clusters.js';

export interface Timing {
  nodes: number;
  pods: number;
  leaving: number;
  load: number;
  homeless: number;
  /** Both include building the `Room`. */
  removeMs: number;
  tryRemoveMs: number;
}

function median(run: () => void): number {
  const times = [0, 1, 2].map(() => {
    const start = performance.now();
    run();
    return performance.now() - start;
  });
  return Math.round(times.sort((a, b) => a - b)[1] ?? 0);
}

/** Removes 30% of the nodes of a cluster with about 30 pods a node. A `load` above 1 leaves too little room. */
export function timeRoom(nodes: number, load: number): Timing {
  const shape = { nodes, leaving: nodes * 0.3, load, cores: [Math.round(34 / load)] };
  const { layout, leaving } = randomScenario(1, shape);
  const room = (): Room => new Room(layout, { moves: () => true });
  let homeless = 0;
  const removeMs = median(() => {
    homeless = room().remove(leaving).homeless.length;
  });
  const tryRemoveMs = median(() => {
    const shrinking = room();
    for (const node of leaving) shrinking.tryRemove(node);
  });
  return { nodes, pods: layout.pods.length, leaving: leaving.length, load, homeless, removeMs, tryRemoveMs };
}
