import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatMs, MINUTE, SECOND } from '../../model/basics/duration.js';
import { messageOf } from '../../model/basics/errors.js';

/**
 * Becomes the program, and leaves a watcher in its process group. The watcher's pipe closes however the parent ends,
 * `kill -9` included, and it then kills the group.
 */
const TETHER = 'exec 3<&0; (read _ <&3; kill -9 -$$) & exec "$@" </dev/null 3<&-';
const TAIL_LINES = 15;

export interface ChildOptions {
  logFile: string;
  env?: Record<string, string>;
}

/** A program that logs to a file and cannot outlive this process. */
export class Child {
  readonly pid: number | undefined;
  /** Resolves when it has ended, with 0 for success. */
  readonly ended: Promise<number | string>;
  readonly #name: string;
  readonly #process;
  #end?: number | string;

  constructor(
    program: string,
    args: string[],
    private readonly options: ChildOptions,
  ) {
    this.#name = basename(program);
    const log = openSync(options.logFile, 'a', 0o600);
    // A group of its own keeps Ctrl-C away from it, so that its clients can shut down first.
    this.#process = spawn('/bin/sh', ['-c', TETHER, 'sh', program, ...args], {
      detached: true,
      stdio: ['pipe', log, log],
      env: { ...process.env, ...options.env },
    });
    closeSync(log);
    this.pid = this.#process.pid;
    this.ended = new Promise<number | string>((resolve) => {
      this.#process.on('exit', (code, signal) => resolve(code ?? String(signal)));
      this.#process.on('error', (error) => resolve(error.message));
    }).then((end) => (this.#end = end));
  }

  get running(): boolean {
    return this.#end === undefined;
  }

  /** Repeats `probe` until it stops throwing. If the program ends or takes too long, the error quotes its log. */
  async ready(probe: () => Promise<unknown>, timeoutMs = 2 * MINUTE): Promise<this> {
    const deadline = Date.now() + timeoutMs;
    for (;;) {
      try {
        await probe();
        if (this.running) return this;
      } catch (error) {
        if (Date.now() > deadline) {
          await this.kill();
          throw this.failure(`was not ready in ${formatMs(timeoutMs)} (${messageOf(error)})`);
        }
      }
      if (!this.running) throw this.failure(`ended (${this.#end}) before it was ready`);
      await sleep(50);
    }
  }

  async succeeded(): Promise<void> {
    if ((await this.ended) !== 0) throw this.failure(`failed (${this.#end})`);
  }

  async stop(graceMs = 10 * SECOND): Promise<void> {
    this.#process.kill('SIGTERM');
    const timer = setTimeout(() => this.#process.kill('SIGKILL'), graceMs);
    await this.ended;
    clearTimeout(timer);
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  async kill(): Promise<void> {
    this.#process.kill('SIGKILL');
    await this.ended;
  }

  failure(what: string): Error {
    const { logFile } = this.options;
    const tail = readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-TAIL_LINES).join('\n');
    return new Error(`${this.#name} ${what}. The end of ${logFile}:\n${tail}`);
  }
}
