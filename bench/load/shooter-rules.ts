// The shooter's rules, which every contender runs. A body is what players see of an entity, and the rest is the server's.
export const tickHz = 30;
export const tickMs: number = 1000 / tickHz;
export const playersPerArena = 16;
export const arenaSize = 2_000;

const sight = 600;
const shipSpeed = 6.3;
const shotSpeed = 11.7;
const hitRadius = 12;
/** Together these keep about 184 shots in the air. */
const reloadTicks = 4;
const shotTicks = 48;

export interface Input {
  dx: number;
  dy: number;
  angle: number;
}

export interface Point {
  x: number;
  y: number;
}

export interface ShipBody extends Point {
  angle: number;
  health: number;
}

export interface World<Ship extends ShipBody = ShipBody, Shot extends Point = Point> {
  readonly ships: Map<string, { body: Ship; input: Input }>;
  readonly shots: Map<string, { body: Shot; owner: string; vx: number; vy: number; endsAt: number }>;
  tick: number;
  fired: number;
}

/** How a contender makes and drops the bodies of shots. */
export interface Shots<Shot> {
  add(id: string, at: Point): Shot;
  remove(id: string): void;
}

export const plainShots: Shots<Point> = { add: (_id, at) => at, remove() {} };

export function newWorld<Ship extends ShipBody, Shot extends Point>(): World<Ship, Shot> {
  return { ships: new Map(), shots: new Map(), tick: 0, fired: 0 };
}

export function addShip<Ship extends ShipBody>(
  { ships }: World<Ship>,
  id: string,
  make: (body: ShipBody) => Ship,
): Ship {
  const place = (stride: number): number => (137.3 + ships.size * stride) % arenaSize;
  const body = make({ x: place(763.9), y: place(487.1), angle: 0, health: 100 });
  ships.set(id, { body, input: { dx: 0, dy: 0, angle: 0 } });
  return body;
}

export function isInSight(from: Point, body: Point): boolean {
  return Math.abs(body.x - from.x) < sight && Math.abs(body.y - from.y) < sight;
}

const wrapped = (value: number): number => (value + arenaSize) % arenaSize;

export function step<Shot extends Point>(world: World<ShipBody, Shot>, bodies: Shots<Shot>): void {
  const { ships, shots } = world;
  const targets: (Point & { id: string; body: ShipBody })[] = [];
  world.tick++;
  for (const [owner, { body, input }] of ships) {
    const [x, y] = [wrapped(body.x + shipSpeed * input.dx), wrapped(body.y + shipSpeed * input.dy)];
    body.x = x;
    body.y = y;
    body.angle = input.angle;
    if ((world.tick + targets.push({ id: owner, body, x, y })) % reloadTicks !== 0) continue;
    const id = (world.fired++).toString(36);
    const [vx, vy] = [shotSpeed * Math.cos(input.angle), shotSpeed * Math.sin(input.angle)];
    shots.set(id, { body: bodies.add(id, { x, y }), owner, vx, vy, endsAt: world.tick + shotTicks });
  }
  for (const [id, { body, owner, vx, vy, endsAt }] of shots) {
    const x = (body.x = wrapped(body.x + vx));
    const y = (body.y = wrapped(body.y + vy));
    const hit = targets.find(
      (at) => Math.abs(at.x - x) < hitRadius && Math.abs(at.y - y) < hitRadius && at.id !== owner,
    );
    if (hit) hit.body.health = hit.body.health - 10 || 100;
    if (!hit && world.tick < endsAt) continue;
    shots.delete(id);
    bodies.remove(id);
  }
}

/** Each player steers along a curve of its own, and keeps turning its gun. */
export function inputOf(player: number, tick: number): Input {
  const heading = 2.4 * player + tick / (40 + (player % 23));
  return { dx: Math.cos(heading), dy: Math.sin(heading), angle: (1 + player + tick / 17) % (2 * Math.PI) };
}
