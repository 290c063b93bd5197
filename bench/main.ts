import { cpus } from 'node:os';
import { Argument, Option, program } from 'commander';
import { PLATFORMS } from '../sandbox/platforms.js';
import { SECTIONS } from './sections.js';

const DRIVERS = Object.keys(PLATFORMS);
const numbers = (text: string): number[] => text.split(',').map(Number);

program
  .name('npm run bench --')
  .addArgument(
    new Argument('[sections...]', 'what to measure').choices([...Object.keys(SECTIONS), 'all']).default(['headline']),
  )
  .option('--runs <count>', 'how often `headline` and `plan` are run', Number, 5)
  .option('--turns <count>', 'how often `scale` runs Slipway at each size', Number, 1)
  .option('--sizes <counts>', 'the machines of each run of `scale`', numbers, [1000, 2000, 5000])
  .option('--no-heartbeats', 'keep the kubelets of `scale` from renewing their Leases')
  .addOption(new Option('--drivers <names...>', 'those of `drivers`').choices(DRIVERS).default(DRIVERS))
  .option('--chart <file>', 'where to draw the headline, as SVG')
  .parse();

const [wanted] = program.processedArgs as [string[]];
console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.version}`);
for (const [name, measure] of Object.entries(SECTIONS)) {
  if (!wanted.includes(name) && !wanted.includes('all')) continue;
  console.log(`\n${name}`);
  await measure(program.opts());
}
process.exit();
