import { type Account, type Books, seatsOf } from '../../model/admission/books.js';
import type { Chore } from '../../model/admission/decide.js';
import { SECOND } from '../../model/duration.js';
import { operationId } from '../../model/protocol.js';
import { backOff } from '../history.js';
import { once, signalled, tried } from '../proxies.js';
import { settledSignal } from '../signals.js';

interface Setback {
  chore: Chore;
  reason: string;
  since: number;
  notBefore: number;
}

const PURPOSES: Record<Chore, string> = {
  suspend: 'Suspend controllers',
  mark: 'Mark its Nodes',
  restore: 'Restore suspended controllers',
  tidy: 'Undo marks that were left behind',
  settle: 'Close the operation',
};

/** Does what each operation needs as a whole, one chore at a time, while admission goes on serving the others. */
export class Chores {
  readonly #busy = new Set<string>();
  readonly #setbacks = new Map<string, Setback>();

  constructor(
    private readonly cluster: string,
    private readonly books: Books,
    private readonly onDone: () => void,
  ) {}

  get idle(): boolean {
    return this.#busy.size === 0;
  }

  /** Some chore is to be tried again. */
  get waiting(): boolean {
    return this.#setbacks.size > 0;
  }

  isBusyWith({ id }: Account): boolean {
    return this.#busy.has(id);
  }

  reasonOf({ id }: Account): string | undefined {
    return this.#setbacks.get(id)?.reason;
  }

  /** Starts the chore that is due, unless one is under way or it has only just failed. */
  pursue(account: Account, chore: Chore | undefined): void {
    const { id } = account;
    if (this.#busy.has(id)) return;
    if (this.#setbacks.get(id)?.chore !== chore) this.#setbacks.delete(id);
    const setback = this.#setbacks.get(id);
    if (!chore || (setback && Date.now() < setback.notBefore)) return;

    this.#busy.add(id);
    void tried(this.#do(account, chore)).then((outcome) => {
      this.#busy.delete(id);
      const obstacle = 'value' in outcome ? outcome.value : outcome.trouble;
      const reason = `${PURPOSES[chore]}: ${obstacle}`;
      const since = setback?.since ?? Date.now();
      const notBefore = Date.now() + backOff(Date.now() - since, SECOND, 30 * SECOND);
      if (obstacle) this.#setbacks.set(id, { chore, reason, since, notBefore });
      else this.#setbacks.delete(id);
      if (!obstacle || reason !== setback?.reason) this.onDone();
    });
  }

  /** Resolves with what it still waits for, if anything. */
  async #do(account: Account, chore: Chore): Promise<string | undefined> {
    const { id, kind, suspend, startedAt } = account;
    const activities = once(PURPOSES[chore]);
    const job = { cluster: this.cluster, id, kind };
    const seats = seatsOf(this.books, id);
    const names = seats.map(({ name }) => name);

    switch (chore) {
      case 'suspend': {
        account.controllers = 'unknown';
        account.displaced ??= await activities.controllersOn(this.cluster, names);
        const obstacle = await activities.suspend(job, suspend);
        if (!obstacle) account.controllers = 'suspended';
        return obstacle ?? undefined;
      }
      case 'mark':
        await activities.markAll(
          job,
          seats.filter(({ started, forced }) => !started && !forced).map(({ name, nodeUid }) => ({ name, nodeUid })),
        );
        account.marked = true;
        return undefined;
      case 'restore': {
        account.controllers = 'unknown';
        const obstacle = await activities.restore(job, suspend, { since: startedAt, controllers: account.displaced });
        if (!obstacle) account.controllers = 'running';
        return obstacle ?? undefined;
      }
      case 'tidy':
        account.untidy = false;
        await activities.tidy(job, names).catch((error: unknown) => {
          account.untidy = true;
          throw error;
        });
        return undefined;
      case 'settle':
        await activities.settle(job, { whole: !account.cancelled && !account.spared });
        await signalled(operationId(id), settledSignal);
        this.books.accounts.delete(id);
        return undefined;
    }
  }
}
