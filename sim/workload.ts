import type { Address } from "../sdk/index.ts";
import { type Errand, keyOf, refTo, roomTypes } from "./game.ts";
import type { Stamp } from "./oracle.ts";
import type { Program } from "./pod.ts";
import type { World } from "./world.ts";

/** The callers: they pick objects and errands from the seed, and never wait for each other. */
export class Workload {
  readonly objects: readonly Address[];
  readonly rooms: readonly Address[];
  private readonly workers: readonly Address[];
  private readonly streams = new Map<Program, number>();
  private readonly world: World;

  constructor(world: World) {
    const { dice, profile } = world;
    const some = (type: string, most: number, least: number = 0): Address[] =>
      Array.from({ length: dice.integer(least, most) }, (_, index) => ({ type, id: String(index) }));
    this.world = world;
    this.workers = some("worker", 5, 1);
    this.rooms = profile.rooms
      ? roomTypes.flatMap((type) => some(type, type === "stage" ? 1 : 2, type === "room" ? 1 : 0))
      : [];
    const players = profile.rooms ? some("player", 4, 1) : [];
    this.objects = [
      ...this.workers,
      ...players,
      ...this.rooms,
      ...some("shrine", 2),
      ...some("mayfly", profile.parking ? 1 : 0),
    ];
  }

  start(durationMs: number): void {
    const { dice, timeline } = this.world;
    for (const room of this.rooms)
      timeline.after(dice.between(0, 50), () => this.asCaller((program) => this.open(program, room)));
    for (let count = dice.integer(15, 50); count > 0; count--) {
      timeline.after(dice.between(0, durationMs), () => this.asCaller((program) => this.burst(program)));
    }
  }

  private asCaller(action: (program: Program) => void): void {
    const { dice, pods } = this.world;
    // A serving app calls too, except when it is about to hang up.
    const { program } = dice.pick(pods.filter(({ serves, isGone }) => !isGone && !serves)) ?? {};
    program?.process.defer(() => action(program));
  }

  private open({ app }: Program, room: Address): void {
    refTo(app.host, room)
      .getOrCreate(undefined as never)
      .catch(() => {});
  }

  private burst(program: Program): void {
    const { dice, oracle, profile } = this.world;
    const to = dice.pick(this.objects) as Address;
    if (profile.parking && this.rooms.includes(to) && dice.chance(0.1)) {
      return void refTo(program.app.host, to)
        .destroy()
        .then(
          () => this.open(program, to),
          () => {},
        );
    }
    const stream = this.streams.get(program) ?? oracle.newStream();
    this.streams.set(program, stream);
    for (let count = dice.pick([1, 1, 2, 6]); count > 0; count--) {
      const stamp = oracle.stamp(keyOf(to), { program, stream });
      const ref = refTo(program.app.host, to);
      const errand = this.errandFor(to, stamp);
      const call = dice.chance(0.5)
        ? ref.send("run", errand, { timeoutMs: 60_000 })
        : ref.request("run", errand, { timeoutMs: 60_000 });
      void oracle.follow(stamp, call as Promise<Stamp | void>);
    }
  }

  private errandFor(to: Address, stamp: Stamp): Errand {
    const { dice, profile } = this.world;
    const maybe = <Value>(probability: number, value: () => Value): Value | undefined =>
      dice.chance(probability) ? value() : undefined;
    // A turn waits only for a later worker, so that no two wait for each other.
    const later = this.workers.slice(this.workers.indexOf(to) + 1);
    const waits = dice.chance(0.1);
    const isMortal = to.type === "mayfly" || (to.type === "player" && profile.parking && dice.chance(0.1));
    return {
      stamp,
      waits,
      workMs: maybe(0.2, () => dice.scale(1, 150)),
      tell: waits ? dice.pick(later) : maybe(0.25, () => dice.pick(this.objects)),
      ask: maybe(0.2, () => dice.pick(later)),
      saves: dice.chance(0.08),
      timer: maybe(0.1, () => dice.pick(["beat", "alarm"])),
      destroys: isMortal && dice.chance(0.3),
      hop: to.type === "player" ? maybe(0.6, () => (dice.chance(0.2) ? "leave" : dice.pick(this.rooms))) : undefined,
    };
  }
}
