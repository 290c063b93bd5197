import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { FastifyInstance } from 'fastify';

/** Where the build puts the page. The path holds from the sources and from `dist` alike. */
const BUILT = new URL(
  'dist/api/page/built/',
  pathToFileURL(createRequire(import.meta.url).resolve('slipway/package.json')),
);

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page/main.js', 'main.js', 'text/javascript'],
  ['/page/main.css', 'main.css', 'text/css'],
  ['/page/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const;

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // No string can become markup, even through a mistake in the page's own code.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** The files hold no data, so they need no token. The page asks for one when the API does. */
export async function pageRoutes(app: FastifyInstance): Promise<void> {
  for (const [path, file, type] of FILES) {
    const content = await readFile(new URL(file, BUILT));
    const schema = { summary: 'The fleet page', hide: path !== '/' };
    app.get(path, { config: { access: 'public' }, schema }, async (_, reply) =>
      reply
        .headers({ 'content-security-policy': POLICY, 'referrer-policy': 'same-origin' })
        .type(`${type}; charset=utf-8`)
        .send(content),
    );
  }
}
