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

function report(title: string, { seeds, of }: Mistakes): void {
  const rate = of === 0 ? 'no such cluster' : `${((100 * seeds.length) / of).toFixed(1)}%`;
  console.log(`${title}: ${seeds.length} of ${of} (${rate})${seeds.length > 0 ? `, seeds ${seeds.join(' ')}` : ''}`);
}

if (speed) {
  console.table([1000, 10_000].flatMap((nodes) => [0.7, 1.2].map((load) => timeRoom(nodes, load))));
} else {
  const seeds = Array.from({ length: clusters }, (_, index) => from + index);
  const { cases, falseFits, falseNoRoom } = await compareWithScheduler({ seeds });
  const nearEdge = cases.filter(({ load }) => load >= 0.75).length;
  console.log(`${cases.length} clusters, ${nearEdge} of them at least 75% full after the removal`);
  report('"fits" when it does not', falseFits);
  report('"no room" when there is', falseNoRoom);
}
