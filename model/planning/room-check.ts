import { amountOf } from '../amount.js';
import { listSome } from '../finding.js';
import { type Node, nameOf } from '../kubernetes.js';
import { type Homeless, Room, type Verdict } from '../placement/room.js';
import { claimsOf, isFooting, needsPlace } from '../pod.js';
import { comesBack } from '../vocabulary.js';
import { pinnedPods } from './pinned.js';
import type { Report } from './report.js';
import type { Situation } from './situation.js';

const namesOf = (nodes: readonly Node[]): string[] => nodes.map(({ metadata }) => metadata.name);
const explain = (homeless: Homeless[]): string =>
  listSome(
    homeless.map(({ pod, from, why }) => `${pod} from ${from} (${why})`),
    10,
    '; ',
  );

/** Whether the pods of a plan's machines have somewhere to go, once other operations have taken theirs. */
export class RoomCheck {
  #base?: Room;

  constructor(private readonly situation: Situation) {}

  fitTogether(nodes: readonly Node[]): boolean {
    return this.#harmed(this.#room().ifRemoved(namesOf(nodes))).length === 0;
  }

  /** A test that keeps each machine that passes as removed. */
  oneByOne(): (node: Node) => boolean {
    const room = this.#fresh();
    return ({ metadata: { name } }) => {
      const verdict = room.tryRemove(name);
      if (verdict.homeless.length === 0) return true;
      if (this.#harmed(verdict).length > 0) return false;
      room.remove([name]);
      return true;
    };
  }

  /** Reports what has no room, and returns where each pod that has would fit. */
  judge(nodes: readonly Node[], report: Report): Map<string, string> {
    const rolling = comesBack(this.situation.kind);
    const verdict = rolling ? this.#eachAlone(nodes, report) : this.#room().ifRemoved(namesOf(nodes));
    for (const { constraint, pods } of verdict.unmodelled) {
      for (const pod of pods)
        report.add(false, 'not-modelled', `The plan does not model ${constraint}, so these may find no place`, pod);
    }
    const harmed = this.#harmed(verdict);
    const spared = verdict.homeless.filter((homeless) => !harmed.includes(homeless));
    for (const { pod, from, why } of spared) {
      report.add(
        false,
        'no-room',
        'These have no other place, but are down already or bound to data that is given up',
        `${pod} (${why})`,
        from,
      );
    }
    if (harmed.length > 0) this.#refuse(nodes, harmed, report);
    else if (rolling) this.#checkWindow(nodes, verdict, report);
    return new Map(verdict.moves.map(({ pod, to }) => [pod, to]));
  }

  #refuse(nodes: readonly Node[], harmed: Homeless[], report: Report): void {
    const { kind, policy, snapshot } = this.situation;
    const machines = [...new Set(harmed.map(({ from }) => from))];
    const lightestFirst = nodes.toSorted(
      (a, b) => this.situation.podsLeaving(a).length - this.situation.podsLeaving(b).length,
    );
    const could = comesBack(kind)
      ? nodes.length - machines.length
      : Math.min(nodes.length - 1, lightestFirst.filter(this.oneByOne()).length);
    const detail = `There is no room for ${explain(harmed)}. ${could} of the ${nodes.length} machines could go`;
    report.include(policy.onNoRoom === 'refuse', { code: 'no-room', detail, machines });

    const footing = new Set(snapshot.pods.filter(isFooting).map(nameOf));
    for (const { pod, from } of harmed.filter(({ pod }) => footing.has(pod))) {
      report.add(true, 'own-footing', 'No machine would be left to run Slipway or its Temporal', pod, from);
    }
  }

  /** Machines that come back need room only for as long as they are away. Pods that can only run there wait for them. */
  #eachAlone(nodes: readonly Node[], report: Report): Verdict {
    const verdicts = nodes.map((node) => {
      const { name } = node.metadata;
      const verdict = this.#room().ifRemoved([name]);
      const stranded = this.situation
        .podsLeaving(node)
        .filter((pod) => !isFooting(pod) && verdict.homeless.some((one) => one.pod === nameOf(pod)));
      const bound = this.#boundToData(node);
      const others = stranded.filter((pod) => !bound.has(nameOf(pod)));
      const pinned = others.length > 0 ? pinnedPods(this.situation.snapshot, name, others) : new Set<string>();
      const waits = stranded.map(nameOf).filter((pod) => pinned.has(pod) || bound.has(pod));
      for (const pod of waits)
        report.add(
          false,
          'pinned-pod',
          'These can run nowhere else, and are down until their machine is back',
          pod,
          name,
        );
      return { ...verdict, homeless: verdict.homeless.filter(({ pod }) => !waits.includes(pod)) };
    });
    return {
      moves: verdicts.flatMap(({ moves }) => moves),
      homeless: verdicts.flatMap(({ homeless }) => homeless),
      unmodelled: verdicts.flatMap(({ unmodelled }) => unmodelled),
    };
  }

  #checkWindow(nodes: readonly Node[], alone: Verdict, report: Report): void {
    const size = amountOf(this.situation.policy.maxParallel, nodes.length);
    const fullest = nodes.toSorted(
      (a, b) => this.situation.podsLeaving(b).length - this.situation.podsLeaving(a).length,
    );
    const movable = new Set(alone.moves.map(({ pod }) => pod));
    const crowded = size > 1 ? this.#room().ifRemoved(namesOf(fullest.slice(0, size))).homeless : [];
    if (!crowded.some(({ pod }) => movable.has(pod))) return;
    report.include(false, {
      code: 'no-room',
      detail: `There is no room for ${size} machines to be away at once, so fewer will move together`,
    });
  }

  /** The homeless pods that the operation would be to blame for, and that `local-data` does not speak for. */
  #harmed({ homeless }: Verdict): Homeless[] {
    if (homeless.length === 0) return homeless;
    const from = new Set(homeless.map(({ from }) => from));
    const nodes = this.situation.snapshot.nodes.filter(({ metadata }) => from.has(metadata.name));
    const down = new Set(namesOf(nodes.filter((node) => this.situation.isDown(node))));
    const bound = new Set(nodes.flatMap((node) => [...this.#boundToData(node)]));
    return homeless.filter(({ pod, from }) => !down.has(from) && !bound.has(pod));
  }

  #boundToData(node: Node): Set<string> {
    const claims = new Set(this.situation.dataOnlyOn(node).map(({ claim }) => claim));
    const pods = this.situation.podsLeaving(node).filter((pod) => claimsOf(pod).some((claim) => claims.has(claim)));
    return new Set(pods.map(nameOf));
  }

  #room(): Room {
    this.#base ??= this.#fresh();
    return this.#base;
  }

  #fresh(): Room {
    const { snapshot } = this.situation;
    const room = new Room(snapshot, { moves: needsPlace, closed: snapshot.lapsed });
    room.remove(namesOf(snapshot.nodes.filter((node) => this.situation.isLeaving(node))));
    return room;
  }
}
