import type { Random } from "../common/clock.ts";
import { seededRandom } from "../sdk/testing/seeded-random.ts";

/** Every choice in a run comes from here, and so from its seed. */
export class Dice {
  readonly random: Random;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  chance(probability: number): boolean {
    return this.random() < probability;
  }

  between(low: number, high: number): number {
    return low + this.random() * (high - low);
  }

  /** Both ends included. */
  integer(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  /** As likely to be near `low` as near `high`, in orders of magnitude. */
  scale(low: number, high: number): number {
    return low * (high / low) ** this.random();
  }

  pick<Item>(items: readonly [Item, ...Item[]]): Item;
  pick<Item>(items: readonly Item[]): Item | undefined;
  pick<Item>(items: readonly Item[]): Item | undefined {
    return items[this.integer(0, items.length - 1)];
  }
}
