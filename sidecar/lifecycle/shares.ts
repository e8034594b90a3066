// How a host that has more than its share of the load sheds it.

/** Of the gap between two hosts. A unit of half the gap closes it, and one of the whole gap only turns it round. */
const heavyShare = 0.6;

export interface Burden {
  readonly weight: number;
  readonly load: number;
}

/** How far each host is above its share. Below it, that is negative. */
export function excessesOf(hosts: readonly Burden[]): number[] {
  const total = (figure: keyof Burden): number => hosts.reduce((sum, host) => sum + host[figure], 0);
  const loadPerWeight = total("load") / total("weight");
  return hosts.map(({ weight, load }) => load - weight * loadPerWeight);
}

/**
 * Deals about `wanted` of the giver's `excess` out to the hosts that have room, and returns the units for each. `units` has
 * their loads, the heaviest first. Each host gets its part in proportion to its room, so givers that act at the same moment, on
 * the same reports, do not overfill one. No unit goes where it would only move the excess.
 */
export function deal<Unit>(
  units: ReadonlyMap<Unit, number>,
  excess: number,
  wanted: number,
  rooms: readonly number[],
): Unit[][] {
  const allRoom = rooms.reduce((sum, room) => sum + room, 0);
  const hands = rooms.map((room) => ({ room, due: (wanted * room) / allRoom, units: [] as Unit[] }));
  let dealt = 0;
  const left = new Map(units);
  const dealWhile = (goal: number, fits: (load: number, room: number) => boolean): void => {
    for (const [unit, load] of left) {
      if (dealt >= goal) break;
      const hand = hands.filter(({ room }) => room > 0 && fits(load, room)).sort((a, b) => b.due - a.due)[0];
      if (hand === undefined) continue;
      left.delete(unit);
      hand.units.push(unit);
      hand.room -= load;
      hand.due -= load;
      dealt += load;
    }
  };
  dealWhile(wanted, (load, room) => load <= Math.min(room, excess - dealt));
  // A unit that fits nowhere still goes where its two hosts end up much closer to each other.
  dealWhile(wanted / 4, (load, room) => load <= heavyShare * (room + excess - dealt));
  return hands.map((hand) => hand.units);
}
