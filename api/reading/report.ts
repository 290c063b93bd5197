import { SECOND } from '../../model/duration.js';
import type { OperationReport, OperationView } from '../../model/views.js';
import { isFinal, type Phase } from '../../model/vocabulary.js';

export function reportOn({ machines, warnings: _, ...operation }: OperationView, now: number): OperationReport {
  return {
    ...operation,
    machines: machines.map((machine) => {
      const times = [...machine.timeline.map(({ at }) => Date.parse(at)), now];
      const spent = new Map<Phase, number>();
      for (const [at, { phase }] of machine.timeline.entries()) {
        if (!isFinal(phase)) spent.set(phase, (spent.get(phase) ?? 0) + (times[at + 1] ?? now) - (times[at] ?? now));
      }
      const end = isFinal(machine.phase) ? Date.parse(machine.since) : now;
      return {
        ...machine,
        seconds: (end - Date.parse(operation.startedAt)) / SECOND,
        secondsIn: Object.fromEntries([...spent].map(([phase, ms]) => [phase, ms / SECOND])),
      };
    }),
  };
}
