import { SECOND } from '../../model/basics/duration.js';
import { ANNOTATIONS, HOME_NAMESPACE } from '../../model/cluster/marks.js';
import { drains, type Kind, leavesForGood, traitsOf } from '../../model/operation/kinds.js';
import type { OperationMachine, OperationView } from '../../model/operation/views.js';
import { isFinal } from '../../model/operation/vocabulary.js';
import type { Action, LogEntry } from '../../sandbox/machine.js';
import type { Evidence, MachineLog, Remains } from './evidence.js';

/** An activity learns that its workflow was terminated only at its next heartbeat. */
const LAST_BREATH = 5 * SECOND;
/** From Slipway's last look until its command takes effect. */
const UNFORESEEN = 3 * SECOND;

const POWER: Action[] = ['power-off', 'power-on', 'dropped'];
/** A kind that is not listed may do nothing to a machine. */
const MAY: Partial<Record<Kind | 'force-remove', Action[]>> = {
  'scale-down': ['reset', 'terminate', ...POWER],
  'delete-cluster': ['reset', 'terminate', ...POWER],
  recycle: ['reset', 'terminate', 'join', ...POWER],
  reboot: ['reboot', ...POWER],
  upgrade: ['install', 'reboot', ...POWER],
  'power-cycle': POWER,
  join: ['join', ...POWER],
  'force-remove': ['power-off', 'terminate'],
};
const mayDo = (kind: Kind | 'force-remove'): Action[] => MAY[kind] ?? [];

/** The time for which one operation held one machine. */
interface Tenure {
  operation: OperationView;
  shown: OperationMachine;
  from: number;
  to: number;
  may: Action[];
}

export const timeOf = (at: number): string => new Date(at).toISOString().slice(11, 23);
export const wasLeftClosed = ({ phase, reason }: OperationMachine): boolean =>
  phase === 'cancelled' && /stays cordoned|cordon stays|check the machine/.test(reason);

const requestOf = ({ requests }: Evidence, { requestReason }: OperationView) =>
  requests.find(({ reason }) => reason === requestReason);
const kindOf = ({ kind, forced }: OperationView) => (forced ? 'force-remove' : kind);
/** Another machine comes in its place. */
const isReplaced = ({ release }: Evidence, kind: Kind): boolean => kind === 'recycle' && release === 'terminate';
/** The `pod` driver's own, which gives the command. */
const isHelper = (pod: string): boolean => pod.startsWith(`${HOME_NAMESPACE}/slipway-`);
const isWipe = ({ action }: LogEntry): boolean => action === 'reset';
const isRestart = ({ action }: LogEntry): boolean => action === 'reset' || action === 'reboot';
const during = ({ from, to }: Tenure, at: number): boolean => from <= at && at <= to;
const isSound = ({ unsoundSince = Infinity }: MachineLog, at: number): boolean => at < unsoundSince;

/** From then on pods are not drained, and etcd is meant to end. */
function deletionAt({ operations }: Evidence): number {
  return Math.min(...operations.filter(({ kind }) => kind === 'delete-cluster').map((o) => Date.parse(o.startedAt)));
}

function tenuresOf(evidence: Evidence, { name }: MachineLog): Tenure[] {
  return evidence.operations.flatMap((operation) => {
    const shown = operation.machines.find((machine) => machine.name === name);
    if (!shown) return [];
    const ended = isFinal(shown.phase) ? Date.parse(shown.timeline.at(-1)?.at ?? shown.since) : Infinity;
    const unharmed = shown.phase === 'cancelled' && !wasLeftClosed(shown) && !shown.reason.includes('carried out');
    // A retry starts over, so what happened before it does not bind a later cancel.
    const retried = shown.notes?.some(({ text }) => text.startsWith('Retried'));
    const mayBeFenced = shown.timeline.some(({ phase }) => phase === 'force-removing' || phase === 'failed-hardware');
    const may = [...mayDo(kindOf(operation)), ...(mayBeFenced ? mayDo('force-remove') : [])];
    const to = ended + (shown.reason.includes('terminated') ? LAST_BREATH : 0);
    return [
      {
        operation,
        shown,
        from: Date.parse(operation.startedAt),
        to,
        may: unharmed && !retried ? [] : may,
      },
    ];
  });
}

function* onlyWhatWasAsked(evidence: Evidence): Iterable<string> {
  const seen = new Set<string | undefined>();
  const isWorker = (name: string): boolean => evidence.machines.some((each) => each.name === name && each.worker);
  for (const operation of evidence.operations) {
    const { id, kind, machines, requestReason } = operation;
    if (operation.trigger) {
      const strays = machines.filter(({ name }) => !isWorker(name) || !evidence.ladder.includes(kindOf(operation)));
      for (const { name } of strays) yield `${id} took ${name} for a ${kind}, which its trigger does not cover`;
      continue;
    }
    const request = requestOf(evidence, operation);
    if (request?.kind !== kind) yield `nobody asked for the ${kind} ${id}`;
    if (seen.has(requestReason)) yield `${requestReason} started two operations`;
    seen.add(requestReason);
    if (machines.length > (request?.count ?? Infinity)) yield `${id} took more machines than its count`;
    for (const { name } of kind === 'delete-cluster' ? [] : machines) {
      const asked = request?.machines?.includes(name) ?? isWorker(name);
      if (!asked) yield `${id} took ${name}, which its request does not cover`;
    }
  }
  for (const machine of evidence.machines) {
    const tenures = tenuresOf(evidence, machine);
    for (const { at, action } of machine.log) {
      const isOwed = ({ from, shown }: Tenure) => evidence.managed && from <= at && shown.phase !== 'done';
      const allows = (tenure: Tenure) => (during(tenure, at) || isOwed(tenure)) && tenure.may.includes(action);
      if (action === 'died' || tenures.some(allows)) continue;
      yield `${machine.name} got a ${action} at ${timeOf(at)}, which no operation was to give it`;
    }
  }
}

function* wipedOnce(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    const tenures = tenuresOf(evidence, machine);
    const tenureAt = (at: number) => tenures.filter((tenure) => during(tenure, at)).sort((a, b) => b.from - a.from)[0];
    const wipes = machine.log.filter(isWipe);
    for (const [index, { at }] of wipes.entries()) {
      const before = wipes[index - 1]?.at;
      const tenure = tenureAt(at);
      if (before === undefined || !tenure || tenure !== tenureAt(before)) continue;
      const between = (time: number): boolean => before < time && time <= at;
      const erased = machine.stages.some((change) => between(change.at) && !change.configured);
      const retried = tenure.shown.notes?.some(({ at, text }) => between(Date.parse(at)) && text.startsWith('Retried'));
      if (erased || !retried) yield `${machine.name} was reset at ${timeOf(before)} and again at ${timeOf(at)}`;
    }
  }
}

/** On Talos a second install overwrites the system that the machine would fall back to. */
function* installedOnce({ machines }: Evidence): Iterable<string> {
  for (const { name, log, stages } of machines) {
    const times = log.filter(({ action }) => action === 'install').map(({ at }) => at);
    for (const [index, at] of times.slice(1).entries()) {
      const booted = stages.some(
        (change) => change.stage === 'down' && (times[index] ?? 0) <= change.at && change.at <= at,
      );
      if (!booted) yield `${name} got a second install on one boot, at ${timeOf(at)}`;
    }
  }
}

function* gatesKept(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    for (const tenure of tenuresOf(evidence, machine).filter(({ operation }) => operation.kind !== 'delete-cluster')) {
      const { id, kind } = tenure.operation;
      const openedAt = (point: string): number =>
        evidence.opened.find((each) => each.operation === id && each.machine === machine.name && each.point === point)
          ?.at ?? Infinity;
      // A replacement passes that gate under its own name.
      const returns = traitsOf(kind).ends === 'in-service' && !isReplaced(evidence, kind);
      const first = machine.log.find(
        ({ at, action }) =>
          during(tenure, at) &&
          tenure.may.includes(action) &&
          !([...POWER, 'terminate'].includes(action) && tenure.shown.phase !== 'done'),
      );
      if (first && drains(kind) && first.at < openedAt('before-reset'))
        yield `${machine.name} got a ${first.action} at ${timeOf(first.at)}, before the gate had opened for it`;
      if (tenure.shown.phase === 'done' && returns && openedAt('after-uncordon') > tenure.to)
        yield `${machine.name} is done in ${id}, and the gate never opened after its uncordon`;
    }
  }
}

function hasJustWoken({ stages }: MachineLog, at: number): boolean {
  const [before, now] = stages.filter((change) => change.at < at).slice(-2);
  return before?.stage === 'down' && now?.stage === 'running' && at - now.at < UNFORESEEN;
}

/** To a driver that sees only power, a machine whose kubelet is dead shows no sign of life, so an order to fence it stands. */
function isFencedUnseen(evidence: Evidence, machine: MachineLog, at: number): boolean {
  const { name, stages } = machine;
  const isOrdered = evidence.requests.some(({ forceRemove, machines }) => forceRemove && machines?.includes(name));
  const isForcing = ({ shown }: Tenure): boolean =>
    shown.timeline.findLast((step) => Date.parse(step.at) <= at)?.phase === 'force-removing';
  return (
    (evidence.release === 'terminate' || evidence.release === 'power-off') &&
    Boolean(stages.findLast((change) => change.at < at)?.kubeletDead) &&
    isOrdered &&
    tenuresOf(evidence, machine).some(isForcing)
  );
}

function* emptyWhenStopped(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    const { name, log } = machine;
    const cycles = tenuresOf(evidence, machine).filter(({ operation }) => operation.kind === 'power-cycle');
    for (const { at, action, pods: all } of log) {
      const pods = all.filter((pod) => !isHelper(pod));
      // A dead kubelet stops no pod.
      if (!isSound(machine, at) && cycles.some((tenure) => during(tenure, at))) continue;
      const isFence = !isSound(machine, at) && ['power-off', 'terminate'].includes(action);
      if (isFence && (hasJustWoken(machine, at) || isFencedUnseen(evidence, machine, at))) continue;
      if (!['reset', 'reboot', 'install', 'terminate', 'power-off'].includes(action) || pods.length === 0) continue;
      if (at < deletionAt(evidence)) yield `${name} got a ${action} at ${timeOf(at)} while it ran ${pods.join(', ')}`;
    }
  }
}

function* onlyTheSickAreTreated(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    const remedies = tenuresOf(evidence, machine).filter(({ operation }) => operation.trigger);
    for (const { at, action } of machine.log) {
      if (action === 'died' || !isSound(machine, at) || !remedies.some((tenure) => during(tenure, at))) continue;
      yield `${machine.name} was healthy, and a trigger gave it a ${action} at ${timeOf(at)}`;
    }
  }
}

function* budgetsKept(evidence: Evidence): Iterable<string> {
  // A machine that was down by itself takes no place in a budget.
  const absences = evidence.machines.flatMap((machine) => {
    const { name, log, stages, nodeDeletedAt } = machine;
    const takesOut = (entry: LogEntry) =>
      isRestart(entry) || (entry.action === evidence.release && isSound(machine, entry.at));
    const died = log.find(({ action }) => action === 'died')?.at ?? Infinity;
    const ends = [...stages.filter(({ stage }) => stage === 'running').map(({ at }) => at), ...nodeDeletedAt];
    return log
      .filter((entry) => takesOut(entry) && entry.at < Math.min(died, deletionAt(evidence)))
      .map(({ at }) => ({ name, from: at, to: Math.min(...ends.filter((end) => end > at)) }));
  });
  for (const { from: at } of absences) {
    const out = new Set(absences.filter(({ from, to }) => from <= at && at < to).map(({ name }) => name));
    if (out.size <= evidence.maxUnavailable) continue;
    yield `${[...out].join(', ')} were out at ${timeOf(at)}, and the budget is ${evidence.maxUnavailable}`;
  }
  for (const { at, verb, pod, uid, code } of evidence.podCalls) {
    if (verb !== 'delete' || code >= 300 || isHelper(pod)) continue;
    const last = evidence.pods.findLast((entry) => entry.at < at && (uid ? entry.uid === uid : entry.pod === pod));
    if (last?.action === 'start') yield `${pod} ran, and was deleted at ${timeOf(at)} past its disruption budget`;
  }
}

/** A loss is nobody's fault where a machine has died just before it. */
function* quorumKept(evidence: Evidence): Iterable<string> {
  const { etcd, machines } = evidence;
  const deaths = machines.flatMap(({ controlPlane, log }) =>
    log.filter(({ action }) => controlPlane && action === 'died'),
  );
  const isFate = (at: number): boolean => deaths.some((death) => death.at <= at && at <= death.at + UNFORESEEN);
  const loss = etcd.find(
    ({ at, quorum }, index) => !quorum && etcd[index - 1]?.quorum !== false && at < deletionAt(evidence) && !isFate(at),
  );
  if (!loss) return;
  yield `etcd had ${loss.votersUp} of ${loss.voters} voters at ${timeOf(loss.at)}, after ${loss.member}: ${loss.event}`;
}

function* volumesSafe({ volumes }: Evidence): Iterable<string> {
  for (const { at, action, volume, machine, mounted } of volumes) {
    if (action === 'detach' && mounted) yield `${volume} was freed at ${timeOf(at)} while ${machine} had it mounted`;
  }
}

function* fairBlame(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    for (const { shown, operation } of tenuresOf(evidence, machine)) {
      const blamed = shown.timeline.find(({ phase }) => phase === 'failed-hardware');
      if (!blamed || !isSound(machine, Date.parse(blamed.at))) continue;
      yield `${machine.name} was healthy, and ${operation.id} called it failed-hardware at ${blamed.at}`;
    }
  }
}

export function* unrestIn(operations: OperationView[]): Iterable<string> {
  for (const { id, kind, state, endedAt, reason = '', machines } of operations) {
    const open = machines.filter(({ phase }) => !isFinal(phase));
    for (const { name, phase, reason } of open) yield `${name} is still ${phase} in the ${kind} ${id}: ${reason}`;
    if (!endedAt && open.length === 0) yield `the ${kind} ${id} is still ${state}. ${reason}`;
  }
}

function* trulyDone(evidence: Evidence): Iterable<string> {
  for (const machine of evidence.machines) {
    for (const { shown, operation, to } of tenuresOf(evidence, machine).filter(({ shown }) => shown.phase === 'done')) {
      const { kind, id } = operation;
      const { configured = true, stage } = machine.stages.findLast(({ at }) => at <= to) ?? {};
      const isOut = { reset: !configured, terminate: stage === 'terminated', 'power-off': stage === 'off' };
      const released = isOut[evidence.release ?? 'reset'];
      const wanted = leavesForGood(kind) || isReplaced(evidence, kind);
      const restarted = machine.log.some(({ at }) => Date.parse(operation.startedAt) <= at && at <= to);
      if (released === wanted && (restarted || mayDo(kind).length === 0 || !isSound(machine, to))) continue;
      yield `${shown.name} is done in the ${kind} ${id}, but it was ${released ? 'left wiped' : 'not wiped or restarted'}`;
    }
  }
}

export function* tracesIn({ nodes, held, controller }: Remains): Iterable<string> {
  for (const name of held) yield `admission still holds ${name}`;
  for (const { metadata, spec } of nodes) {
    const keys = [
      ...Object.keys({ ...metadata.annotations, ...metadata.labels }),
      ...(spec?.taints ?? []).map(({ key }) => key),
    ];
    const marks = keys.filter((key) =>
      /^slipway\/(operation|marks|queued|drained)|out-of-service|balancers|scale-down/.test(key),
    );
    // One that boots again after a force-removal, or that a trigger has given up on, is meant to be cordoned.
    if (spec?.unschedulable && !keys.includes(ANNOTATIONS.returned) && !keys.includes(ANNOTATIONS.givenUp))
      marks.push('a cordon');
    if (marks.length > 0) yield `${metadata.name} still has ${marks.join(', ')}`;
  }
  const { replicas, wanted, annotations } = controller;
  if (replicas === wanted && !annotations?.[ANNOTATIONS.suspended]) return;
  yield `the controller is still suspended, with ${replicas} of ${wanted} replicas`;
}

const CHECKS = {
  'only what was asked': onlyWhatWasAsked,
  'wiped once': wipedOnce,
  'installed once': installedOnce,
  'gates kept': gatesKept,
  'empty when stopped': emptyWhenStopped,
  'only the sick are treated': onlyTheSickAreTreated,
  'budgets kept': budgetsKept,
  'quorum kept': quorumKept,
  'volumes safe': volumesSafe,
  'fair blame': fairBlame,
  'at rest': ({ operations }) => unrestIn(operations),
  'truly done': trulyDone,
  'no trace': ({ remains }) => tracesIn(remains),
} satisfies Record<string, (evidence: Evidence) => Iterable<string>>;

export interface Violation {
  check: string;
  detail: string;
}

export function judge(evidence: Evidence): Violation[] {
  return Object.entries(CHECKS).flatMap(([check, find]) => [...find(evidence)].map((detail) => ({ check, detail })));
}
