import { createRequire } from 'node:module';

export const { version }: { version: string } = createRequire(import.meta.url)('slipway/package.json');
