/** Loaded into a measured process. It counts that process's calls to the API server, and writes the count on SIGUSR2. */
import { subscribe } from 'node:diagnostics_channel';
import { writeFileSync } from 'node:fs';
import type { ClientRequest } from 'node:http';

const { PROBE_FILE = '', PROBE_HOST } = process.env;
let calls = 0;

subscribe('http.client.request.start', (message) => {
  if ((message as { request: ClientRequest }).request.getHeader('host') === PROBE_HOST) calls += 1;
});
process.on('SIGUSR2', () => writeFileSync(PROBE_FILE, `${calls}\n`));
