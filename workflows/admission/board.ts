import { setCurrentDetails, upsertMemo } from '@temporalio/workflow';
import type { Ruling } from '../../model/admission/decide.js';
import type { Account } from '../../model/admission/ledger.js';
import { whyQueued } from '../../model/operation/progress.js';
import { type Board, type Notice, STATUS_MEMO } from '../../model/operation/protocol.js';
import { bullets } from '../markdown.js';

/** Says why each operation waits. It is said once here, since telling thousands of queued machines would be slow. */
export class NoticeBoard {
  constructor(public notices: Board = {}) {}

  post(rulings: readonly Ruling[], taskReason: (account: Account) => string | undefined, trouble?: string): void {
    const notices: Board = {};
    for (const { account, notice, watchful } of rulings) {
      const reason = taskReason(account) ?? notice.reason ?? (watchful ? trouble : undefined);
      notices[account.id] = { ...notice, reason };
    }
    this.#show(notices);
  }

  showsStuck(id: string): boolean {
    const { stuck = false, halted } = this.notices[id] ?? {};
    return stuck && !halted;
  }

  /** For what holds up every operation, until the next round. */
  tellAll(ids: readonly string[], notice: Notice): void {
    this.#show(Object.fromEntries(ids.map((id) => [id, { ...this.notices[id], ...notice }])));
  }

  #show(notices: Board): void {
    const lines = Object.entries(notices).map(([id, notice]) => {
      return `${id}: ${[notice.reason, whyQueued(notice)].filter(Boolean).join('. ') || 'nothing is held back'}`;
    });
    setCurrentDetails(bullets(lines) || 'No operation holds any machine.');
    if (JSON.stringify(notices) !== JSON.stringify(this.notices)) upsertMemo({ [STATUS_MEMO]: notices });
    this.notices = notices;
  }
}
