#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf } from '../model/errors.js';
import { version } from './version.js';

const program = new Command('slipway')
  .description('Takes machines out of a Kubernetes cluster, resets them and brings them back.')
  .version(version);

for (const [mode, summary] of [
  ['serve', 'run the API and a worker in one process'],
  ['api', 'run the API alone'],
  ['worker', 'run a worker alone'],
] as const) {
  program
    .command(mode)
    .description(summary)
    .option('--config <file>', 'the config file', 'slipway.yaml')
    .action(async ({ config }) => (await import('./serve.js')).serve(mode, config));
}

try {
  await program.parseAsync();
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
// A client that still retries a server which has gone must not keep the process alive.
process.stdout.write('', () => process.exit());
