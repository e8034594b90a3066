export interface Point {
  x: number;
  y: number;
}

export const size = 100;
export const middle: Readonly<Point> = { x: size / 2, y: size / 2 };
export const tickMs = 1_000 / 30;
const unitsPerTick = (30 * tickMs) / 1_000;
const reach = 3;

/** A heading that is longer than 1 is no faster. */
export function fly(ship: Point, heading: Point): void {
  const units = unitsPerTick / Math.max(1, Math.hypot(heading.x, heading.y));
  const clamp = (coordinate: number): number => Math.min(size, Math.max(0, coordinate));
  ship.x = clamp(ship.x + heading.x * units);
  ship.y = clamp(ship.y + heading.y * units);
}

export function touches(ship: Point, coin: Point): boolean {
  return Math.hypot(ship.x - coin.x, ship.y - coin.y) <= reach;
}

/** A bot is slower than a pilot, turns gradually and now and then roams, so that a person can beat it. */
export function botHeading(bot: Point & { heading: Point }, coin: Point, number: number, tick: number): Point {
  const phase = tick / (45 + 11 * number) + number * 1.9;
  const roams = Math.sin(phase * 0.7 + number) > 0.35;
  const goal = roams ? { x: middle.x + 38 * Math.cos(phase), y: middle.y + 38 * Math.sin(phase * 1.3) } : coin;
  const angle = Math.atan2(goal.y - bot.y, goal.x - bot.x);
  // No two bots fly alike, or they would end up on top of each other.
  const [speed, agility] = [0.78 - 0.07 * (number % 4), 0.06 + 0.02 * (number % 4)];
  const turn = (from: number, to: number): number => from + (speed * to - from) * agility;
  return { x: turn(bot.heading.x, Math.cos(angle)), y: turn(bot.heading.y, Math.sin(angle)) };
}

export function coinAt(index: number): Point {
  return { x: size * (0.5 + 0.4 * Math.cos(index * 2.4)), y: size * (0.5 + 0.4 * Math.sin(index * 1.7)) };
}
