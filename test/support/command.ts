import { execFile } from 'node:child_process';
import { MAIN } from './service.js';

export interface Ran {
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs the built `slipway` with nothing of the user's in reach: no kubeconfig, talosconfig, server or token. */
export function runSlipway(
  args: string[],
  { cwd, env }: { cwd?: string; env?: Record<string, string> } = {},
): Promise<Ran> {
  const options = { cwd, env: { PATH: process.env.PATH, HOME: cwd ?? '/nonexistent', ...env } };
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [MAIN, ...args], options, (_, stdout, stderr) =>
      resolve({ code: child.exitCode ?? -1, stdout, stderr }),
    );
  });
}
