import type { Requirement } from './matching.js';

const KEY = String.raw`((?:[a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*)`;
const VALUE = String.raw`(?:[A-Za-z0-9][-\w.]*)?`;
const PRESENCE = new RegExp(String.raw`^(!)?\s*${KEY}$`);
const COMPARISON = new RegExp(String.raw`^${KEY}\s*(==|=|!=|>|<)\s*(${VALUE})$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([-\w.,\s]+)\)$`);

const OPERATORS: Record<string, string> = {
  '=': 'In',
  '==': 'In',
  in: 'In',
  '!=': 'NotIn',
  notin: 'NotIn',
  '>': 'Gt',
  '<': 'Lt',
};

/** Reads a label selector as `kubectl -l` takes it. `undefined` if any part is not understood, or it is empty. */
export function parseSelector(text: string): Requirement[] | undefined {
  const requirements = text.split(/,(?![^(]*\))/).map((part) => parseRequirement(part.trim()));
  return requirements.every((requirement) => requirement !== undefined) ? requirements : undefined;
}

function parseRequirement(text: string): Requirement | undefined {
  const [, negated, present] = PRESENCE.exec(text) ?? [];
  if (present) return { key: present, operator: negated ? 'DoesNotExist' : 'Exists' };

  const [, key, sign = '', list = ''] = COMPARISON.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  const operator = OPERATORS[sign];
  const values = list.split(',').map((value) => value.trim());
  if (!key || !operator || values.some((value) => /\s/.test(value))) return undefined;
  if ((sign === '>' || sign === '<') && !/^\d+$/.test(list)) return undefined;
  return { key, operator, values };
}
