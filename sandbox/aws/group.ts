import { randomBytes } from 'node:crypto';
import { HOUR } from '../../model/basics/duration.js';
import type { SimulatedMachine } from '../machine.js';
import type { PlatformContext } from '../platform.js';

export const REGION = 'eu-central-1';
export const ZONES = ['a', 'b', 'c'].map((letter) => REGION + letter);
/** From the moment at which a group is short of an instance until it launches one. */
const LAUNCH_DELAY = 50;

interface State {
  at: number;
  power: string;
  /** Left out once it has left its group. */
  lifecycle?: string;
}

export class SimulatedInstance {
  readonly id = `i-0${randomBytes(8).toString('hex')}`;
  protectedFromScaleIn = false;
  terminationProtection = false;
  readonly #history: State[] = [];
  #lifecycle?: string = 'InService';

  constructor(
    readonly machine: SimulatedMachine,
    readonly group: SimulatedGroup,
    readonly zone: string,
    readonly launchedAt: number,
  ) {
    this.#note();
    machine.on('change', () => this.#note());
  }

  get lifecycle(): string | undefined {
    return this.#lifecycle;
  }

  set lifecycle(next: string | undefined) {
    this.#lifecycle = next;
    this.#note();
  }

  get leaving(): boolean {
    return this.#lifecycle?.startsWith('Terminat') ?? true;
  }

  /** What a read that trails by so much shows. */
  seen(lagMs: number): State | undefined {
    return this.#history.findLast(({ at }) => at <= Date.now() - lagMs) ?? this.#history[0];
  }

  /** Starts the shutdown, which no second call starts over. */
  shutDown(): void {
    if (this.machine.count('terminate') === 0) this.machine.terminate();
  }

  /** The hypervisor ends a shutdown that the system would not finish. */
  pullPlug(): void {
    this.machine.stop();
    this.machine.stage = 'terminated';
    this.machine.emit('change');
  }

  #note(): void {
    const { stage } = this.machine;
    if (stage === 'terminated' && this.#lifecycle?.startsWith('Terminat')) this.#lifecycle = undefined;
    // EC2 shows an instance whose system has hung as running.
    const alive = stage === 'off' ? 'stopped' : 'running';
    const power = stage === 'terminated' ? stage : this.machine.count('terminate') > 0 ? 'shutting-down' : alive;
    this.#history.push({ at: Date.now(), power, lifecycle: this.#lifecycle });
  }
}

/** An Auto Scaling group, which launches and terminates instances until it has as many as it desires. */
export class SimulatedGroup {
  minSize = 0;
  desired = 0;
  readonly instances: SimulatedInstance[] = [];
  readonly suspended = new Set<string>();
  /** The name of a lifecycle hook that holds every termination until `completeHook`. */
  hook?: string;
  /** With this set, every launch fails in these words. */
  noCapacity?: string;
  readonly failedLaunches: { at: number; message: string }[] = [];
  /** The instances that it chose to terminate by itself, undrained, because it desired fewer. */
  readonly bystanders: SimulatedInstance[] = [];
  #launching = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    readonly name: string,
    private readonly launch: PlatformContext['launch'],
  ) {}

  get #staying(): SimulatedInstance[] {
    return this.instances.filter(({ leaving }) => !leaving);
  }

  /** A machine that it did not launch itself has been there for an hour, and is part of what it desires. */
  add(machine: SimulatedMachine): SimulatedInstance {
    const launched = machine.providerId === this.#marker;
    if (launched) this.#launching -= 1;
    else this.desired += 1;
    const sizes = ZONES.map((zone) => this.#staying.filter((instance) => instance.zone === zone).length);
    const zone = ZONES[sizes.indexOf(Math.min(...sizes))] ?? REGION;
    const instance = new SimulatedInstance(machine, this, zone, Date.now() - (launched ? 0 : HOUR));
    machine.providerId = `aws:///${zone}/${instance.id}`;
    this.instances.push(instance);
    return instance;
  }

  /** It takes the worst reading of AWS's manual: a repeat for an instance that is terminating shrinks it again. */
  terminate(instance: SimulatedInstance, shrink: boolean): void {
    if (shrink) this.desired -= 1;
    if (!instance.leaving) {
      instance.lifecycle = this.hook ? 'Terminating:Wait' : 'Terminating';
      if (!this.hook) instance.shutDown();
    }
    this.#reconcileSoon();
  }

  resize(desired: number): void {
    this.desired = desired;
    this.#reconcileSoon();
  }

  completeHook(instance: SimulatedInstance): void {
    instance.lifecycle = 'Terminating:Proceed';
    instance.shutDown();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.suspended.add('Launch');
  }

  get #marker(): string {
    return `launched-by:${this.name}`;
  }

  #reconcileSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#reconcile();
    }, LAUNCH_DELAY).unref();
  }

  #reconcile(): void {
    for (const instance of this.#staying.slice(Math.max(0, this.desired))) {
      this.bystanders.push(instance);
      this.terminate(instance, false);
    }
    const missing = this.desired - this.#staying.length - this.#launching;
    if (missing <= 0 || this.suspended.has('Launch')) return;
    if (this.noCapacity) {
      this.failedLaunches.unshift({ at: Date.now(), message: this.noCapacity });
      this.failedLaunches.splice(100);
      this.#reconcileSoon();
      return;
    }
    const { labels, bootMs } = this.instances[0]?.machine ?? {};
    for (let n = 0; n < missing; n++) {
      this.#launching += 1;
      this.launch({ providerId: this.#marker, labels: { ...labels }, bootMs }).catch((error: unknown) => {
        this.failedLaunches.unshift({ at: Date.now(), message: String(error) });
      });
    }
  }
}
