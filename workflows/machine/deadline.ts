import { CancellationScope, sleep } from '@temporalio/workflow';

/** A durable timer whose end can be put off. */
export class Deadline {
  #scope?: CancellationScope;
  #fired = false;

  /** `due` is asked again each time that the timer fires. */
  constructor(
    private readonly due: () => number,
    private readonly summary: string,
  ) {}

  get passed(): boolean {
    return this.#fired && Date.now() >= this.due();
  }

  /** Sets the timer, unless it is running or the deadline has passed. */
  start(): void {
    if (this.#scope || this.passed) return;
    this.#fired = false;
    const scope = new CancellationScope();
    this.#scope = scope;
    scope
      .run(async () => {
        while (Date.now() < this.due()) await sleep(Math.ceil(this.due() - Date.now()), { summary: this.summary });
        this.#fired = true;
        this.#scope = undefined;
      })
      .catch(() => {});
  }

  stop(): void {
    this.#scope?.cancel();
    this.#scope = undefined;
    this.#fired = false;
  }
}
