import { existsSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { npm, ROOT } from './install.mjs';

const STAMP = join(ROOT, 'dist', '.built');

/** Builds, unless nothing has changed since the last time. */
export function build() {
  const began = new Date();
  const built = statSync(STAMP, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (inputs().every((path) => statSync(path).mtimeMs < built)) return;
  npm(ROOT, 'run', '--silent', 'build');
  writeFileSync(STAMP, '');
  utimesSync(STAMP, began, began);
}

function inputs() {
  const { include } = JSON.parse(readFileSync(join(ROOT, 'tsconfig.json'), 'utf8'));
  const folders = include.map((folder) => join(ROOT, folder)).filter(existsSync);
  return [
    ...['package.json', 'package-lock.json', 'tsconfig.json'].map((file) => join(ROOT, file)),
    ...folders.flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => join(folder, file))),
  ];
}
