import { scramble } from '../../model/placement/collections.js';

export class Random {
  #drawn = 0;

  constructor(private readonly seed: number) {}

  between(low: number, high: number): number {
    return low + ((high - low) * scramble(scramble(this.seed, 0), this.#drawn++)) / 2 ** 30;
  }

  /** Both ends included. */
  int(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.int(0, items.length - 1)] as T;
  }

  shuffle<T>(items: readonly T[]): T[] {
    return items
      .map((item) => ({ item, order: this.between(0, 1) }))
      .sort((a, b) => a.order - b.order)
      .map(({ item }) => item);
  }
}
