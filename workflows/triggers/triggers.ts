import { setCurrentDetails, sleep, upsertMemo } from '@temporalio/workflow';
import { SECOND } from '../../model/basics/duration.js';
import { STATUS_MEMO } from '../../model/operation/protocol.js';
import type { Watch } from '../../model/triggers/protocol.js';
import type { TriggersView } from '../../model/triggers/report.js';
import { continueShowing, isTimeToContinue } from '../history.js';
import { bullets } from '../markdown.js';
import { once, tried } from '../proxies.js';

const MOST_EVENTS = 500;
const NOTHING_SEEN: Watch = { lookedAt: 0, since: {} };

/** One for each cluster that has triggers, so that only one worker at a time acts for them. */
export async function triggers({ cluster, watch = NOTHING_SEEN }: { cluster: string; watch?: Watch }): Promise<void> {
  let report: TriggersView | undefined;
  while (!isTimeToContinue(MOST_EVENTS)) {
    const outcome = await tried(once('Watch the Nodes').watchTriggers(cluster, watch));
    if ('trouble' in outcome) {
      watch = NOTHING_SEEN;
      report = { triggers: [], trouble: `No worker is watching: ${outcome.trouble}` };
      publish(report);
      await sleep(SECOND, { summary: 'Until the next try' });
    } else if (outcome.value) {
      ({ watch, report } = outcome.value);
      publish(report);
    } else return;
  }
  await continueShowing<typeof triggers>(report)({ cluster, watch });
}

function publish(report: TriggersView): void {
  upsertMemo({ [STATUS_MEMO]: report });
  const lines = report.triggers.flatMap(({ name, machines }) =>
    machines.slice(0, 20).map((machine) => `${name}: ${machine.name}: ${machine.why}, and ${machine.reason}`),
  );
  setCurrentDetails(bullets([report.trouble ?? [], lines].flat()) || 'No machine matches.');
}
