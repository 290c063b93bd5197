/** Ways to spoil what another system says, for property-based tests. Each is data, so that a failure prints it. */
import fc from 'fast-check';

const place = fc.noBias(fc.nat());
const isObject = (value) => typeof value === 'object' && value !== null;

/** Cuts out some bytes and puts others there. */
export const byteDamage = fc.record({
  at: place,
  cut: fc.constantFrom(0, 1, 1, 4, 30, Infinity),
  put: fc.oneof(
    fc.uint8Array({ maxLength: 4 }).map((bytes) => Buffer.from(bytes).toString('latin1')),
    fc.constantFrom('', '\n', '=', '"', '<', '</item>', '<html>Bad Gateway</html>', '\u001b[2J'),
  ),
});

export function withByteDamage(whole: Uint8Array | string, { at, cut, put }): Buffer {
  const bytes = Buffer.from(whole);
  const from = at % (bytes.length + 1);
  return Buffer.concat([bytes.subarray(0, from), Buffer.from(put, 'latin1'), bytes.subarray(from + cut)]);
}

/** Replaces one value, at any depth, or leaves it out. */
const valueDamage = fc.record({
  at: place,
  value: fc.oneof(
    fc.constantFrom(undefined, null, 0, -1, 1e99, '', '5', true, [], [null], {}),
    fc.jsonValue({ maxDepth: 1 }),
  ),
});

function withValueDamage(whole: unknown, { at, value }): string {
  const top = { whole: structuredClone(whole) };
  const placesIn = (holder) =>
    Object.entries(holder).flatMap(([key, child]) => [[holder, key], ...(isObject(child) ? placesIn(child) : [])]);
  const places = placesIn(top);
  const [holder, key] = places[at % places.length];
  holder[key] = value;
  return JSON.stringify(top.whole) ?? '';
}

export const jsonDamage = fc.oneof({ weight: 3, arbitrary: valueDamage }, byteDamage);

export const withJsonDamage = (whole: unknown, damage): string =>
  'value' in damage ? withValueDamage(whole, damage) : withByteDamage(JSON.stringify(whole), damage).toString();
