import fc from 'fast-check';
import { expect, test } from 'vitest';
import { installerFor } from '../../adapters/drivers/talos/installer.js';
import { addressDependsOn } from '../../adapters/drivers/talos/network.js';
import { asJoiner, rotatedSince, sharedBy } from '../../adapters/drivers/talos/saved-config.js';
import { suspensionOf } from '../../adapters/kubernetes/suspension.js';
import { nameOfBmc } from '../../adapters/power/ipmi/ipmitool.js';
import { gatekeeper } from '../../adapters/power/redfish/access.js';
import { powerSettings } from '../../adapters/power/redfish/settings.js';
import { makeNode } from '../../bench/room/objects.js';
import { inForceUntil } from '../../model/admission/survey.js';
import { DURATION, formatMs, toMs } from '../../model/basics/duration.js';
import { Refusal } from '../../model/basics/errors.js';
import { duration } from '../../model/basics/schemas.js';
import { drainOf, leavingDrained, undraining } from '../../model/cluster/drained.js';
import { marking, marksOf, unmarking } from '../../model/cluster/marks.js';
import { protectionOf } from '../../model/cluster/pod.js';
import { parseSelector, selectedBy } from '../../model/cluster/selector.js';
import { clusterRules } from '../../model/config/cluster-rules.js';
import { formatEndpoint, parseEndpoint } from '../../model/machine/endpoint.js';
import { oneLine, retryAfterMs } from '../../model/operation/replies.js';
import { graceOf } from '../../model/workloads/grace.js';
import { countComebacks } from '../../model/workloads/residents.js';
import { lostAbilities, missingPods, serviceLevelIn } from '../../model/workloads/service-level.js';
import { machineConfig } from '../../sandbox/talos/machine-config.js';
import { jsonDamage, withJsonDamage } from '../support/damage.js';

const NOW = Date.parse('2026-03-29T00:30:00Z');
const holds = (arbitraries, check, numRuns = 1500) =>
  fc.assert(
    fc.property(...arbitraries, (...values) => void check(...values)),
    { seed: 1, numRuns },
  );

function outcomeOf(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Text that is nearly right finds more than noise does. */
const madeOf = (...pieces) =>
  fc
    .array(
      fc.oneof({ weight: 12, arbitrary: fc.constantFrom(...pieces) }, fc.string({ maxLength: 2, unit: 'binary' })),
      { maxLength: 9 },
    )
    .map((parts) => parts.join(''));

test('a selector is understood whole, or selects nothing', () => {
  const text = madeOf(
    'a',
    'b.c/d',
    '=',
    '!=',
    '==',
    '!',
    ',',
    ' in ',
    ' notin ',
    '(',
    ')',
    '>',
    '<',
    '1',
    ' ',
    'constructor',
  );
  holds([text], (selector) => {
    const [requirements, selects] = [parseSelector(selector), selectedBy(selector)];
    const wantsLabel = requirements?.some(({ operator }) => !['NotIn', 'DoesNotExist'].includes(operator));
    expect(selects({})).toBe(requirements !== undefined && !wantsLabel);
  });
});

test('a selector means what its terms say, however it is spaced', () => {
  const [key, value] = [fc.constantFrom('a', 'b.c/d', 'in'), fc.constantFrom('1', '2', '10')];
  const term = fc.tuple(key, value, value, fc.constantFrom('', ' ', '  '), fc.nat({ max: 8 }));
  holds([fc.array(term, { minLength: 1, maxLength: 3 }), fc.dictionary(key, value)], (terms, labels) => {
    const meant = terms.map(([key, one, other, _, form]) => {
      const has = labels[key];
      return [
        [key, has !== undefined],
        [`!${_}${key}`, has === undefined],
        [`${key}${_}=${_}${one}`, has === one],
        [`${key}${_}==${_}${one}`, has === one],
        [`${key}${_}!=${_}${one}`, has !== one],
        [`${key}${_}>${_}${one}`, +has > +one],
        [`${key}${_}<${_}${one}`, +has < +one],
        [`${key} in${_}(${one},${_}${other})`, has === one || has === other],
        [`${key} notin${_}(${_}${one},${other})`, has !== one && has !== other],
      ][form];
    });
    expect(selectedBy(meant.map(([text]) => text).join(', '))(labels)).toBe(meant.every(([, holds]) => holds));
  });
});

test('a duration that passes is a span of time, and one that is written is read back', () => {
  holds([madeOf('1', '0', '999999999', '.', '5', 'ms', 's', 'm', 'h', 'd', '-', 'e', ' ')], (text) => {
    if (duration.safeParse(text).success) expect([toMs(text) >= 0, toMs(text) <= toMs('3650d')]).toEqual([true, true]);
    const { ms } = graceOf([{ metadata: { name: 'a', annotations: { 'slipway/grace': text } } }], {
      grace: '0s',
      maxGrace: '7d',
    });
    expect([ms >= 0, ms <= toMs('7d')]).toEqual([true, true]);
    const fresh = { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': text } } };
    const lasts = DURATION.test(text) && NOW + toMs(text) > NOW;
    expect(protectionOf(fresh, NOW)).toBe(lasts ? `karpenter.sh/do-not-disrupt=${text}` : undefined);
  });
  holds([fc.nat({ max: 3_599 })], (seconds) => expect(toMs(formatMs(seconds * 1000))).toBe(seconds * 1000));
});

test('a window is refused by its key, or ends after now', () => {
  const field = fc.constantFrom('*', '*', '*', '0', '2', '29', '31', '*/7', '1-5', 'L', 'mon', '5#2', '?', '15W', '61');
  const schedule = fc.oneof(
    fc.tuple(field, field, field, field, field).map((fields) => fields.join(' ')),
    madeOf('* ', '@daily', '0 ', '2026-01-01'),
  );
  const zone = fc.constantFrom('Europe/Berlin', 'Australia/Lord_Howe', 'UTC', 'Mars/Olympus', '');
  holds(
    [schedule, zone, fc.constantFrom('1ms', '1h', '9d', '3650d')],
    (schedule, timeZone, duration) => {
      const { data, error } = clusterRules.safeParse({
        budgets: [{ maxUnavailable: 0, schedule, duration, timeZone }],
      });
      if (error) expect(error.issues[0].path.at(-1)).toMatch(/^(schedule|timeZone)$/);
      else expect(inForceUntil(data.budgets[0], NOW) ?? Infinity).toBeGreaterThan(NOW);
    },
    300,
  );
});

test("whatever a Node's annotations hold, Slipway lifts no cordon that they do not plainly give as its own", () => {
  const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constantFrom('false', 0, 1));
  const marks = fc.dictionary(fc.constantFrom('cordoned', 'queued', 'keptFromAutoscaler', 'autoscalerWas'), value);
  holds([fc.oneof(marks, value)], (given) => {
    const node = makeNode('w1');
    node.spec.unschedulable = true;
    node.metadata.annotations = {
      'slipway/operation': 'a',
      'slipway/marks': JSON.stringify(given),
      'slipway/drained': JSON.stringify({ marks: given }),
    };
    for (const patch of [unmarking(node, 'a', false), undraining(node, 'a')])
      expect(patch.spec.unschedulable === null).toBe(given?.cordoned === true);
    for (const patch of [
      marking(node, 'b', { queued: true }),
      leavingDrained(node, 'a'),
      unmarking(node, 'a', false),
    ]) {
      expect(
        Object.values(patch.metadata.annotations).filter((text) => text !== null && typeof text !== 'string'),
      ).toEqual([]);
    }
  });
});

const DISPLACED = { kind: 'ReplicaSet', name: 'a/b', uid: 'u', pods: ['p'], uids: ['v'], ready: 2, graceMs: 5 };
const nodeWith = (annotation, text) => ({ metadata: { name: 'w1', annotations: { [annotation]: text } } });

test('what a drain has noted on a Node is read back whole, and a damaged part is left out', () => {
  const marks = { drainedAt: NOW, displaced: [DISPLACED], graced: { until: NOW, text: 'x' }, claims: { a: 'data' } };
  const service = {
    residents: { u: '' },
    allocatable: { cpu: '2' },
    taints: ['t'],
    awaited: [DISPLACED],
    drainedAt: NOW,
  };
  const serviceIn = (text) => serviceLevelIn(drainOf(nodeWith('slipway/drained', text)).service);
  expect(marksOf(nodeWith('slipway/marks', JSON.stringify(marks)))).toEqual(marks);
  expect(serviceIn(JSON.stringify({ service }))).toEqual(service);
  holds([jsonDamage], (damage) => {
    const {
      drainedAt = 0,
      displaced = [],
      graced,
      claims = {},
    } = marksOf(nodeWith('slipway/marks', withJsonDamage(marks, damage)));
    const level = serviceIn(withJsonDamage({ service }, damage));
    expect(() => [drainedAt, graced?.until ?? 0].map((at) => new Date(at).toISOString())).not.toThrow();
    expect('a' in claims).toBeTypeOf('boolean');
    expect(countComebacks({}, [], drainedAt, [...displaced, ...(level?.awaited ?? [])])).toEqual({});
    expect(missingPods(makeNode('w1'), [], [], level)).toEqual([]);
    if (level) expect(lostAbilities(makeNode('w1'), level)).toBeInstanceOf(Array);
  });
});

test("a suspended controller's annotation gives a number of replicas, or an error that names both", () => {
  holds([jsonDamage], (damage) => {
    const text = withJsonDamage({ replicas: 3, by: ['a'] }, damage);
    const controller = { metadata: { namespace: 'flux', name: 'helm', annotations: { 'slipway/suspended': text } } };
    const read = outcomeOf(() => suspensionOf(controller));
    if (read instanceof Refusal) expect(read.message).toContain('slipway/suspended of flux/helm');
    else
      expect([Number.isInteger(read.replicas), read.replicas >= 0, Array.isArray(read.by)]).toEqual([true, true, true]);
  });
});

test("a BMC's address leads to an allowed host, or to an error that does not quote a password", () => {
  const settings = powerSettings.parse({ driver: 'redfish', username: 'u', passwordFile: 'p', allow: ['10.0.0.7'] });
  const accessTo = gatekeeper(settings, { readFile: () => 'secret', keyName: String });
  const rest = madeOf('10.0.0.7', '10.0.0.7', 'other', 'u:hunter2@', '@', ':443', '/', '\\', '#', '?', '.', ' ', '[');
  holds([fc.constantFrom('https://', 'http://', 'ipmi://', ''), rest], (scheme, rest) => {
    const machine = { name: 'w1', bmc: scheme + rest };
    const [access, ipmi] = [outcomeOf(() => accessTo(machine)), outcomeOf(() => nameOfBmc(machine))];
    if (access instanceof Refusal) expect(access.message).not.toContain('hunter2');
    else expect(access.origin.href).toMatch(/^https:\/\/10\.0\.0\.7(:\d+)?\/$/);
    if (ipmi instanceof Refusal) expect(ipmi.message).not.toContain('hunter2');
    else expect(ipmi).toMatch(/^the BMC of w1 at [\w.:[\]-]+$/);
  });
});

test('an address that passes holds nothing that a shell or an option parser would act on', () => {
  holds([madeOf('10.0.0.1', 'a', '-', '-o', ':', '::1', '22', '[', ']', ' ', '$', '65536')], (text) => {
    const endpoint = parseEndpoint(text);
    if (endpoint)
      expect([formatEndpoint(endpoint), parseEndpoint(formatEndpoint(endpoint))]).toEqual([
        expect.stringMatching(/^(?!-)[\w.:[\]-]+$/),
        endpoint,
      ]);
  });
});

test("another system's words come out as one short line, and its Retry-After as a pause or nothing", () => {
  holds([madeOf('1', '.', '-', 'Sun, 29 Mar 2026', ' GMT', '\n', '\u001b', 'e9')], (text) => {
    expect(oneLine(text)).toMatch(/^\P{Cc}{0,200}$/u);
    expect(retryAfterMs(text, NOW) ?? 0).toBeGreaterThanOrEqual(0);
  });
});

test('a damaged Talos config is read without a crash', () => {
  const whole = machineConfig(
    { name: 'w1', address: '10.0.0.1', uuid: 'u' },
    { staticAddress: 'vlan', founder: true },
  ).toString();
  const damage = madeOf('\n', ': ', '- ', '*a', '&a ', '<<: ', '{', '[', '"', '---\n', '\t', '!!binary ', '  ');
  holds(
    [fc.nat({ max: whole.length }), fc.nat({ max: 30 }), damage],
    (at, cut, text) => {
      const config = whole.slice(0, at) + text + whole.slice(at + cut);
      expect([undefined, 'static', 'virtual-link']).toContain(addressDependsOn(config, '10.0.0.1'));
      expect(Object.keys(installerFor(config, [], 'v1.12.7'))[0]).toMatch(/^(image|objection)$/);
      expect(rotatedSince(config, config)).toEqual([]);
      expect(asJoiner(config).replace('controlplane', 'init').replaceAll('"', '')).toBe(config.replaceAll('"', ''));
      expect(sharedBy([{ name: 'w1', config }], 'w2')).toBeUndefined();
    },
    500,
  );
});
