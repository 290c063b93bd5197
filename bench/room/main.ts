import { Command } from 'commander';
import { z } from 'zod';
import { compareWithScheduler, type Mistakes } from './compare.js';
import { timeRoom } from './speed.js';

const program = new Command('bench/room')
  .description("Compares the plan's verdict on room with the real kube-scheduler's.")
  .option('--clusters <count>', 'how many random clusters', '300')
  .option('--from <seed>', 'the first seed', '1')
  .option('--speed', 'time the model on large clusters instead')
  .parse();
const positive = z.coerce.number().int().positive();
const parsed = z
  .object({ clusters: positive, from: positive, speed: z.boolean().optional() })
  .safeParse(program.opts());
const { clusters, from, speed } = parsed.data ?? program.error('--clusters and --from take a whole number above 0.');

const share = (part: number, whole: number): string => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

function report(title: string, { seeds, of }: Mistakes, truth: string): void {
  const { length } = seeds;
  console.log(
    `${title}: ${length}, which is ${share(length, clusters)} of all and ${share(length, of)} of the ${of} ${truth}`,
  );
  if (length > 0) console.log(`  seeds ${seeds.join(' ')}`);
}

if (speed) {
  console.table([1000, 10_000].flatMap((nodes) => [0.7, 1.2].map((load) => timeRoom(nodes, load))));
} else {
  const seeds = Array.from({ length: clusters }, (_, index) => from + index);
  const { cases, falseFits, falseNoRoom } = await compareWithScheduler({ seeds });
  const nearEdge = cases.filter(({ load }) => load >= 0.75).length;
  console.log(`${cases.length} clusters, ${nearEdge} of them at least 75% full after the removal`);
  report('"fits" when it does not', falseFits, 'without room');
  report('"no room" when there is', falseNoRoom, 'with room');
  console.log(`  in ${cases.filter(({ luck }) => luck).length} of those, another order of pods left one pending`);
}
