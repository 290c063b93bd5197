#!/usr/bin/env node
import { SlipwayError } from '../api/client.js';
import { messageOf } from '../model/errors.js';
import { EXIT } from './follow.js';
import { buildProgram } from './program.js';
import { inert } from './show/text.js';
import { findingLines } from './show/views.js';

// Whoever read the output, such as `head`, has had enough.
process.stdout.on('error', () => process.exit(EXIT.error));

try {
  await buildProgram().parseAsync();
} catch (error) {
  const blockers = error instanceof SlipwayError ? error.blockers : undefined;
  const lines = error instanceof SlipwayError ? [error.message] : messageOf(error).split('\n');
  console.error(
    (blockers ? [...findingLines('Blocker', inert(blockers)), 'Nothing was started.'] : inert(lines)).join('\n'),
  );
  process.exitCode = blockers ? EXIT.refused : EXIT.error;
}
// A client that still retries a server which has gone must not keep the process alive.
process.stdout.write('', () => process.exit());
