import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const notice = (name, file) => `/*! ${name}\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}*/`;

await build({
  entryPoints: ['main.tsx', 'styles/main.css', 'index.html', 'icon.svg'].map((file) => `api/page/browser/${file}`),
  entryNames: '[name]',
  outdir: 'dist/api/page/built',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  footer: { js: [notice('preact', 'LICENSE'), notice('parse-duration', 'License')].join('\n') },
});
