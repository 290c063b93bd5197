// A receiver for Slipway's webhook driver. It checks each call, and leaves the work to a script:
//   SCRIPT status UUID                            prints a state, and after it the boot id if it knows one
//   SCRIPT release|reboot|join|power-off UUID     starts the action, and returns within 15 seconds
// The script exits with 3 for a machine that it does not know.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Webhook } from 'standardwebhooks';

const { SECRET_FILE, SCRIPT, STATE_DIR = 'state', HOST = '127.0.0.1', PORT = '9000' } = process.env;
if (!SECRET_FILE || !SCRIPT) {
  console.error('Set SECRET_FILE and SCRIPT, and if you wish STATE_DIR, HOST and PORT.');
  process.exit(2);
}

const ROUTE =
  /^\/machines\/(?<id>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})(\/(?<action>release|reboot|join|power-off))?$/;
const UNKNOWN_MACHINE = 3;
const webhook = new Webhook(readFileSync(SECRET_FILE, 'utf8').trim());
const working = new Set();
mkdirSync(STATE_DIR, { recursive: true });

const script = async (...args) => (await promisify(execFile)(SCRIPT, args, { timeout: 15_000 })).stdout.trim();

async function status(id) {
  const [state, bootId] = working.has(id) ? ['busy'] : (await script('status', id)).split(/\s+/);
  return [200, { state, bootId }];
}

async function act(id, action, messageId) {
  // A repeat has the same webhook-id, as it has the same Idempotency-Key, and only the first of those is signed.
  const done = join(STATE_DIR, createHash('sha256').update(messageId).digest('hex'));
  if (existsSync(done)) return [200];
  if (working.has(id)) return [503, { error: 'Another action is under way.' }];
  working.add(id);
  try {
    await script(action, id);
    writeFileSync(done, `${action} ${id}\n`);
    return [202];
  } finally {
    working.delete(id);
  }
}

async function answer(request) {
  const { method, url, headers } = request;
  if (headers['transfer-encoding'] || Number(headers['content-length']) > 10_000) return [413];
  const body = await text(request);
  try {
    webhook.verify(body, headers, { jsonParse: false });
  } catch {
    return [401];
  }
  const { id, action } = ROUTE.exec(url)?.groups ?? {};
  if (!id || method !== (action ? 'POST' : 'GET')) return [404];
  if (!action) return status(id);
  // The path is not signed. Without this, an overheard call could be sent again for another machine or action.
  const { type, data } = JSON.parse(body || '{}');
  if (type !== `machine.${action}` || data?.id !== id) return [400, { error: 'The body does not match the path.' }];
  return act(id, action, headers['webhook-id']);
}

const server = createServer(async (request, response) => {
  const [code, body = {}] = await answer(request).catch((error) => {
    console.error(error.message);
    return [error.code === UNKNOWN_MACHINE ? 404 : 502, { error: "The script failed. See the receiver's log." }];
  });
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(body));
});
server.listen(Number(PORT), HOST, () => console.log(`Listening on http://${HOST}:${server.address().port}`));
