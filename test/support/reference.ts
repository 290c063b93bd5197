/** Writes the parts of the manual that come from schemas. `npm run docs` saves them, and tests fail while they are stale. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import type { z } from 'zod';

type Schema = z.core.JSONSchema.JSONSchema;

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const MARK = '<!-- `npm run docs` writes what follows. -->';

export const code = (text: unknown): string => `\`${typeof text === 'string' ? text : JSON.stringify(text)}\``;

export function table(header: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [header, header.map(() => '---'), ...rows].map(line).join('\n');
}

const variantsOf = (schema: Schema): Schema[] => (schema.anyOf ?? schema.oneOf)?.flatMap(variantsOf) ?? [schema];

function typeOf(schema: Schema): string {
  const names = variantsOf(schema).flatMap(({ type, pattern = '', format, items, ...rest }) => {
    if (rest.enum || rest.const !== undefined) return (rest.enum ?? [rest.const]).map(code);
    if (type === 'array') return `list of ${typeOf(items as Schema)}`;
    if (type === 'object') return rest.properties ? 'object' : 'map';
    if (format === 'date-time') return 'time';
    if (pattern.includes('ms|s|m|h|d')) return 'duration';
    if (pattern.endsWith('%$')) return 'percentage';
    return pattern === '^\\d{1,9}$' ? 'integer' : `${type}`;
  });
  return [...new Set(names)].join(', ');
}

/** One row for each key, nested ones too. The keys in `elsewhere` have a table of their own, which the text points to. */
export function keyTable(schema: Schema, elsewhere: Record<string, string> = {}, defaults: object = {}): string {
  const rowsOf = ({ properties = {}, required }: Schema, prefix: string, given: object): string[][] =>
    (Object.entries(properties) as [string, Schema][]).flatMap(([name, field]) => {
      const key = prefix + name;
      const usual = Reflect.get(given, name) ?? field.default;
      const inner = variantsOf(field).flatMap((each): [Schema, string][] =>
        each.items ? [[each.items as Schema, `${key}[].`]] : [[each, `${key}.`]],
      );
      const fallback =
        usual === undefined ? (required?.includes(name) ? 'required' : '') : field.properties ? '' : code(usual);
      const row = [code(key), typeOf(field), fallback, [field.description, elsewhere[key]].filter(Boolean).join(' ')];
      return [row, ...(key in elsewhere ? [] : inner.flatMap(([each, path]) => rowsOf(each, path, usual ?? {})))];
    });
  return table(['Key', 'Type', 'Default', 'Meaning'], rowsOf(schema, '', defaults));
}

export async function expectFile(path: string, text: string): Promise<void> {
  const args = ['biome', 'format', `--stdin-file-path=${path}`];
  await expect(execFileSync('npx', args, { cwd: ROOT, input: text, encoding: 'utf8' })).toMatchFileSnapshot(
    ROOT + path,
  );
}

/** What stands above the mark is written by hand, and stays. */
export function expectPage(path: string, sections: string[]): Promise<void> {
  const [top] = readFileSync(ROOT + path, 'utf8').split(MARK);
  return expectFile(path, `${[top + MARK, ...sections].join('\n\n')}\n`);
}
