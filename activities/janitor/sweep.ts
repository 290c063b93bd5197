import { messageOf } from '../../model/errors.js';
import { concerned, type Evidence, type JanitorRules, judge } from '../../model/janitor/judge.js';
import { type Leftover, leftoversIn, type Scene, strayMembers } from '../../model/janitor/leftovers.js';
import { type JanitorReport, type ReportItem, reportOf } from '../../model/janitor/report.js';
import type { EtcdMember, Machine } from '../../model/machine.js';

/** All that a sweep asks and does. Each call throws where it cannot answer. */
export interface Premises {
  now(): number;
  scene(from: 'cache' | 'live'): Promise<Scene>;
  members(scene: Scene): Promise<EtcdMember[]>;
  isHeld(name: string): Promise<boolean>;
  /** What answers in the machine's place, if anything does. */
  answer(machine: Machine): Promise<{ from: 'itself' | 'stranger'; detail: string } | undefined>;
  remove(leftover: Leftover, evidence: Evidence): Promise<void>;
}

type Outcome = Pick<ReportItem, 'outcome' | 'reason'>;

const leftAlone = (reason: string): Outcome => ({ outcome: 'left-alone', reason });

/** Finds leftovers in the cache, which costs little, and judges each again on live reads before it is removed. */
export async function sweep(premises: Premises, rules: JanitorRules): Promise<JanitorReport> {
  const now = premises.now();
  const troubles: string[] = [];
  const scene = await premises.scene('cache');
  const item = async (leftover: Leftover, members: EtcdMember[]): Promise<ReportItem> => {
    const { machine, kind, name } = leftover;
    const outcome = await clear(premises, leftover, { scene, members, rules, now }).catch(
      (error): Outcome => ({ outcome: 'failed', reason: messageOf(error) }),
    );
    return { machine, kind, name, ...outcome };
  };
  const inEtcd = async (): Promise<ReportItem[]> => {
    const members = await premises.members(scene).catch((error) => {
      troubles.push(`etcd's members could not be read: ${messageOf(error)}`);
      return [];
    });
    // One at a time, so that each is judged on the quorum that the one before has left.
    const items: ReportItem[] = [];
    for (const member of strayMembers(scene, members)) items.push(await item(member, members));
    return items;
  };
  const items = await Promise.all([...leftoversIn(scene).map((leftover) => item(leftover, [])), inEtcd()]);
  return reportOf(now, items.flat(), troubles);
}

/** A scene is shared by all leftovers that asked for it at about the same time. */
const foundIn = new WeakMap<Scene, Leftover[]>();

async function clear(premises: Premises, suspect: Leftover, glance: Evidence): Promise<Outcome> {
  const first = judge(suspect, glance);
  if (first.outcome !== 'due') return first;
  const inEtcd = suspect.kind === 'etcd-member';

  // The slow question comes first, so that the reads are fresh when they are acted on.
  const answer = await premises.answer(first.record.machine);
  // Addresses are handed out again, which says nothing of pods. A member, though, is known by its address.
  if (answer && (answer.from === 'itself' || inEtcd)) return leftAlone(answer.detail);
  const names = concerned(suspect, glance.scene);
  const held = await Promise.all(names.map((name) => premises.isHeld(name)));
  if (held.includes(true)) return leftAlone(`an operation holds ${names[held.indexOf(true)]}`);
  if (glance.rules.reportOnly) return { outcome: 'would-remove', reason: first.reason };

  const scene = await premises.scene('live');
  const evidence = { ...glance, scene, members: inEtcd ? await premises.members(scene) : [] };
  if (!foundIn.has(scene)) foundIn.set(scene, leftoversIn(scene));
  const leftover = (inEtcd ? strayMembers(scene, evidence.members) : foundIn.get(scene))?.find(
    ({ kind, name, machine }) => kind === suspect.kind && name === suspect.name && machine === suspect.machine,
  );
  if (!leftover) return leftAlone('it is no longer left over');
  const ruling = judge(leftover, evidence);
  if (ruling.outcome !== 'due') return ruling;
  await premises.remove(leftover, evidence);
  return { outcome: 'removed', reason: ruling.reason };
}
