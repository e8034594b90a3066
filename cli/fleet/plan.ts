export interface HostLoad {
  readonly hostId: string;
  /** Objects move only between hosts of one group. */
  readonly group: string;
  readonly weight: number;
  readonly objects: number;
}

export interface RebalanceStep {
  readonly from: string;
  readonly to: string;
  readonly objects: number;
}

/**
 * Plans the fewest moves that bring each host within one object of its share. A group's objects are shared by weight.
 */
export function planRebalance(hosts: readonly HostLoad[]): RebalanceStep[] {
  const groups = new Set(hosts.map(({ group }) => group));
  return [...groups].flatMap((name) => planGroup(hosts.filter(({ group }) => group === name)));
}

function planGroup(hosts: readonly HostLoad[]): RebalanceStep[] {
  const gaps = gapsOf(hosts).sort((a, b) => Math.abs(b.excess) - Math.abs(a.excess));
  const takers = gaps.filter(({ excess }) => excess < 0);
  const steps: RebalanceStep[] = [];
  for (const giver of gaps) {
    for (let taker = takers[0]; giver.excess > 0 && taker !== undefined; taker = takers[0]) {
      const objects = Math.min(giver.excess, -taker.excess);
      steps.push({ from: giver.hostId, to: taker.hostId, objects });
      giver.excess -= objects;
      taker.excess += objects;
      if (taker.excess === 0) takers.shift();
    }
  }
  return steps;
}

/** How far each host is above its share of the objects, rounded to a whole number. */
function gapsOf(hosts: readonly HostLoad[]): { hostId: string; excess: number }[] {
  const total = hosts.reduce((sum, { objects }) => sum + objects, 0);
  const weights = hosts.reduce((sum, { weight }) => sum + weight, 0);
  const gaps = hosts.map(({ hostId, weight, objects }) => {
    const share = (total * weight) / weights;
    return { hostId, excess: objects - Math.floor(share), mayRoundUp: !Number.isInteger(share) };
  });
  // What rounding down left over stays with the fullest hosts, where it need not move.
  const leftOver = gaps.reduce((sum, { excess }) => sum + excess, 0);
  const fullestFirst = gaps.filter(({ mayRoundUp }) => mayRoundUp).sort((a, b) => b.excess - a.excess);
  for (const gap of fullestFirst.slice(0, leftOver)) gap.excess--;
  return gaps;
}
