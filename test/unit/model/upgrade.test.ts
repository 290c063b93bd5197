/** The worker of 0.1.0 can have stopped after any event, so each recorded history is read up to each of its events. */
import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { defaultPayloadConverter as payloadConverter } from '@temporalio/common';
import { historyFromJSON } from '@temporalio/common/proto-utils';
import { describe, expect, test } from 'vitest';
import { happeningsIn } from '../../../adapters/temporal/history.js';
import { INTERNAL } from '../../../model/admission/messages.js';
import { machineFrom } from '../../../model/upgrade/machine.js';
import { operationFrom } from '../../../model/upgrade/operation.js';

const FOLDER = new URL('../../fixtures/release-0.1.0/', import.meta.url);
const client = { options: { loadedDataConverter: { payloadCodecs: [], payloadConverter } } };

async function recorded(type) {
  const files = readdirSync(FOLDER).filter((file) => file.startsWith(type));
  const read = (file) => JSON.parse(gunzipSync(readFileSync(new URL(file, FOLDER))).toString()).history;
  return Promise.all(files.map(async (file) => [file, await happeningsIn(client, historyFromJSON(read(file)))]));
}
const prefixesOf = (history) => history.map((_, at) => history.slice(0, at + 1));
const [machines, operations] = [await recorded('machine'), await recorded('operation')];

/** The last that 0.1.0 had learnt, by either end of an activity. */
const factsIn = (history) =>
  history.map(({ input, result }) => (input?.state ?? input ?? result)?.facts).findLast(Boolean) ?? {};
const stepIn = (history) => history.findLast(({ is, input }) => is === 'scheduled' && input?.known)?.activity;

describe('a machine', () => {
  test.for(machines)('%s is never past its last check unless 0.1.0 was, nor asked again at once', ([, history]) => {
    for (const prefix of prefixesOf(history)) {
      const status = { phase: 'resetting', since: 1, reason: '', timeline: [] };
      const { progress } = machineFrom(prefix, status);
      const [facts, before] = [factsIn(prefix), (progress.evacuate ?? progress.checkMachine).result];
      if (facts.sealedAt === undefined) expect([before, progress.release, progress.reboot]).toEqual(Array(3).fill());
      if (stepIn(prefix) !== 'reset') continue;
      expect(before).toMatchObject({ at: facts.sealedAt, bootId: facts.bootId });
      expect((progress.release ?? progress.reboot).memory).toMatchObject({ askedAt: facts.askedAt });
    }
  });

  test('the histories reach every step that 0.1.0 had between the drain and the end', () => {
    const steps = machines.flatMap(([, history]) => prefixesOf(history).map(stepIn));
    expect(steps).toEqual(expect.arrayContaining(['drain', 'leaveEtcd', 'reset', 'rejoin', 'fence', 'letGo']));
  });

  describe('whose force-removal 0.1.0 had refused', () => {
    const [started] = machines.find(([, [{ input }]]) => !input.state && input.operation.forceRemove)[1];
    const input = { ...started.input, facts: {}, attempt: 0, force: { by: 'ada' }, known: { clock: 'step' } };
    const ran = (id, activity, is) => [
      { is: 'scheduled', id, activity, input },
      { is: 'completed', id, result: { verdict: { is } } },
    ];
    const refused = [started, ...ran(1, 'fence', 'done'), ...ran(2, 'forceWorkloadsOff', 'undone')];

    test('has its order checked again, and does not wait for ever', () => {
      expect(machineFrom(refused)).toMatchObject({ course: { is: 'runbook' }, inbox: { forceRemove: {} } });
    });

    test('is fenced again for the next order', () => {
      const { course, progress } = machineFrom([...refused, ...ran(3, 'fence', 'waiting')]);
      expect([course.is, progress.fence.result]).toEqual(['force-remove', undefined]);
    });
  });

  test('orders that no worker had taken up are kept', () => {
    const [started] = machines.find(([, [{ input }]]) => !input.state && !input.operation.forceRemove)[1];
    const after = (name, payload) => machineFrom([started, { is: 'signal', name, payload }]).inbox;
    expect(after('forceRemove', { reason: 'It burnt' }).forceRemove.by).toContain('It burnt');
    expect(after('retry', { caller: 'ada' }).retry.by).toContain('ada');
    expect(after(INTERNAL.withdraw, started.input.operation.id).withdrawn).toBe(true);
    expect(after(INTERNAL.withdraw, 'another').withdrawn).toBeUndefined();
  });
});

describe('an operation', () => {
  test.for(operations)('%s has each machine exactly once', ([, history]) => {
    const namesIn = ({ unstarted, open, results }) => [...[...unstarted, ...results].map(({ name }) => name), ...open];
    const all = namesIn(history[0].input).sort();
    for (const prefix of prefixesOf(history)) expect(namesIn(operationFrom(prefix)).sort()).toEqual(all);
  });

  test('keeps its notes, whether its input or its memo has them', () => {
    const [[, [started]]] = operations;
    const [none, notes] = [[], [{ at: 1, text: 'Paused by alice' }]];
    const { status } = started.input;
    const notesOf = (inInput, inMemo) => {
      const input = { ...started.input, status: { ...status, notes: inInput } };
      return operationFrom([{ ...started, input }], { ...status, notes: inMemo }).status.notes;
    };
    expect([notesOf(notes, none), notesOf(none, notes)]).toEqual([notes, notes]);
  });

  test('a pause or a cancel that no worker had taken up holds', () => {
    const [[, [started]]] = operations;
    const after = (...names) => operationFrom([started, ...names.map((name) => ({ is: 'signal', name }))]).status;
    expect([after('pause').paused, after('pause', 'resume').paused, after('cancel').cancelled]).toEqual([
      true,
      false,
      true,
    ]);
  });
});
