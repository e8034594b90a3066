import { uniformFloat32 } from "pure-rand/distribution/uniformFloat32";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import type { Random } from "../common/clock.ts";

/** Every choice in a run comes from here, and so from its seed. */
export class Dice {
  readonly random: Random;

  constructor(seed: number) {
    const generator = xoroshiro128plus(seed);
    this.random = () => uniformFloat32(generator);
    // Neighbouring seeds begin alike.
    for (let draw = 0; draw < 16; draw++) this.random();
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
