import { readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { dataConverter } from '../../adapters/temporal/codec.js';
import * as workflows from '../../workflows/index.js';

const FOLDER = new URL('../fixtures/histories/', import.meta.url);
const codePath = fileURLToPath(new URL('../../dist/worker/workflow-bundle.js', import.meta.url));

const fixtures = readdirSync(FOLDER, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.json.gz'))
  .map((file) => ({ file, ...JSON.parse(gunzipSync(readFileSync(new URL(file, FOLDER))).toString()) }));

const decode = ({ data }) => Buffer.from(data, 'base64').toString();
const inputOf = ({ history }) =>
  JSON.parse(decode(history.events[0].workflowExecutionStartedEventAttributes.input.payloads[0]));
const continued = ({ history }) => history.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;

function lastPhaseOf({ history }) {
  const memos = history.events.flatMap((event) => event.workflowPropertiesModifiedEventAttributes?.upsertedMemo ?? []);
  return memos.length > 0 ? JSON.parse(decode(memos.at(-1).fields.status)).phase : undefined;
}

Runtime.install({ logger: new DefaultLogger('ERROR') });

async function failuresIn(histories) {
  const options = { workflowBundle: { codePath }, dataConverter };
  const errors = [];
  for await (const { error } of Worker.runReplayHistories(options, histories)) errors.push(error);
  expect(errors).toHaveLength(histories.length);
  return errors.flatMap((error, index) => (error ? `${histories[index].file}: ${error.name}: ${error.message}` : []));
}

test("every recorded workflow can go on under today's code", async () => {
  // A failure means that this change would strand workflows in flight. See "Changing a workflow" in CONTRIBUTING.md.
  expect(await failuresIn(fixtures)).toEqual([]);
});

test('a history replays where a task has the size of the one before, as it can after a task that was retried', async () => {
  const level = structuredClone(fixtures.filter(({ type }) => type === 'machine'));
  for (const { workflowTaskStartedEventAttributes: started } of level.flatMap(({ history }) => history.events)) {
    if (started) started.historySizeBytes = '1000';
  }
  expect(await failuresIn(level)).toEqual([]);
});

test('a history that the code would not have made fails to replay', async () => {
  const fixture = structuredClone(fixtures.find(({ type }) => type === 'forget'));
  const scheduled = fixture.history.events.find((event) => event.activityTaskScheduledEventAttributes);
  scheduled.activityTaskScheduledEventAttributes.activityType.name = 'somethingElse';
  expect(await failuresIn([fixture])).toEqual([expect.stringContaining('DeterminismViolationError')]);
});

test('every workflow type has a history; `npm run histories` records them', () => {
  expect(fixtures.map(({ type }) => type)).toEqual(expect.arrayContaining(Object.keys(workflows)));
});

test('the histories cover the released kinds of operation, each way to end or park, and continuing as new', () => {
  const machines = fixtures.filter(({ type }) => type === 'machine');
  const kinds = ['scale-down', 'delete-cluster', 'recycle', 'reboot', 'join'];
  expect(machines.map((fixture) => inputOf(fixture).operation.kind)).toEqual(expect.arrayContaining(kinds));
  const phases = ['done', 'force-removed', 'cancelled', 'failed-hardware', 'blocked'];
  expect(machines.map(lastPhaseOf)).toEqual(expect.arrayContaining(phases));
  const types = ['machine', 'operation', 'admission'];
  expect(fixtures.filter(continued).map(({ type }) => type)).toEqual(expect.arrayContaining(types));
});

test('no history names the computer that recorded it', () => {
  for (const { file, history } of fixtures) {
    const text = JSON.stringify(history, (key, value) =>
      key === 'data' && typeof value === 'string' ? decode({ data: value }) : value,
    );
    expect(text, file).not.toMatch(/"identity"|\d+@[\w-]+|file:\/\/|\/tmp\/|\/home\/|node_modules/);
    if (homedir().length > 1) expect(text, file).not.toContain(`${homedir()}/`);
  }
});
