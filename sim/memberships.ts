import type { Address, LeaveReason, Left } from "../sdk/index.ts";
import type { Delays, Watch } from "./delays.ts";
import { keyOf } from "./errand.ts";
import type { Oracle } from "./oracle.ts";
import type { World } from "./world.ts";

type Needs = World & { readonly oracle: Oracle; readonly delays: Delays };

/** Follows every join, leave, kick and closing from its wish to its hook, and checks the time and the reason. */
export class Memberships {
  /** By Actor, its latest join. */
  private readonly joins = new Map<string, { readonly room: string; readonly watch: Watch }>();
  /** By Actor, the leave or kick that it has yet to hear the end of. */
  private readonly partings = new Map<string, Watch>();
  private readonly closings = new Map<string, Watch>();
  private readonly lastRooms = new Map<string, string>();
  /** Actors that have asked to be elsewhere, objects that were to be destroyed, and pairs of room and kicked member. */
  private readonly restless = new Set<string>();
  private readonly doomed = new Set<string>();
  private readonly kicks = new Set<string>();
  private readonly losses: (readonly [room: string, member: string])[] = [];
  private readonly world: Needs;

  constructor(world: Needs) {
    this.world = world;
  }

  lastRoomOf(actor: Address): string {
    return this.lastRooms.get(keyOf(actor)) ?? "";
  }

  onJoinWished(actor: Address, room: Address): void {
    const key = keyOf(actor);
    this.restless.add(key);
    this.joins.get(key)?.watch.end();
    // A leave that has not begun gives way to a later join, which may fail.
    this.endParting(key);
    // A join for the room that it is still in may only take back a leave, and then no hook runs.
    if (this.lastRooms.get(key) === keyOf(room)) return;
    const watch = this.world.delays.watch(`the join of ${key} to ${keyOf(room)}`, { diesInCrash: true });
    this.joins.set(key, { room: keyOf(room), watch });
  }

  onJoinEnded(actor: Address, room: Address, hasJoined: boolean): void {
    const join = this.joins.get(keyOf(actor));
    if (join?.room === keyOf(room)) join.watch.end();
    if (hasJoined) this.lastRooms.set(keyOf(actor), keyOf(room));
  }

  onLeaveWished(actor: Address, room: Address | undefined): void {
    this.restless.add(keyOf(actor));
    this.joins.get(keyOf(actor))?.watch.end();
    if (room !== undefined) this.watchParting("leave", actor, room);
  }

  onKicked(room: Address, member: Address): void {
    this.kicks.add(`${keyOf(room)} ${keyOf(member)}`);
    if (this.lastRoomOf(member) === keyOf(room)) this.watchParting("kick", member, room);
  }

  /** The Actor has heard that it is out. */
  onLeft(actor: Address, { spot, reason, detail }: Left): void {
    const key = keyOf(actor);
    this.endParting(key);
    this.lastRooms.delete(key);
    const isRight = {
      left: this.restless.has(key),
      kicked: this.kicks.has(`${keyOf(spot)} ${key}`) && detail === kickText,
      closed: this.doomed.has(keyOf(spot)),
    }[reason];
    this.judgeReason(isRight, `${key} heard "${reason}" from ${keyOf(spot)}`);
    this.world.oracle.count(`onLeft ${reason}`);
  }

  /** The room has heard that a member is out. */
  onLeave(room: Address, member: Address, reason: LeaveReason): void {
    const key = keyOf(member);
    if (reason === "lost") this.losses.push([keyOf(room), key]);
    const isRight = {
      left: this.restless.has(key),
      kicked: this.kicks.has(`${keyOf(room)} ${key}`) || this.doomed.has(keyOf(room)),
      destroyed: this.doomed.has(key),
      lost: true,
    }[reason];
    this.judgeReason(isRight, `${keyOf(room)} heard "${reason}" of ${key}`);
    this.world.oracle.count(`onLeave ${reason}`);
  }

  /** Somebody is about to destroy the object. */
  onDoomed(object: Address): void {
    this.doomed.add(keyOf(object));
  }

  /** The object has called `self.destroy()`. The returned watch ends with its `onClose`. */
  onClosing(object: Address): Watch {
    const key = keyOf(object);
    this.doomed.add(key);
    const watch = this.closings.get(key) ?? this.world.delays.watch(`the closing of ${key}`, { diesInCrash: true });
    this.closings.set(key, watch);
    return watch;
  }

  onDestroyed(object: Address): void {
    const key = keyOf(object);
    this.closings.get(key)?.end();
    this.closings.delete(key);
    this.joins.get(key)?.watch.end();
    this.endParting(key);
    this.lastRooms.delete(key);
  }

  /** A member may be recovered later than its room hears of the loss, so this is asked at the end. */
  unexplainedLoss(): string | undefined {
    const { oracle } = this.world;
    const loss = oracle.isLossy ? undefined : this.losses.find((pair) => !pair.some((key) => oracle.wasStruck(key)));
    return loss && `${loss[0]} heard "lost" of ${loss[1]}, and the host of neither crashed`;
  }

  private watchParting(how: string, actor: Address, room: Address): void {
    const key = keyOf(actor);
    if (this.partings.has(key)) return;
    const terms = { keys: [key, keyOf(room)], diesInCrash: true };
    this.partings.set(key, this.world.delays.watch(`the ${how} of ${key} from ${keyOf(room)}`, terms));
  }

  private endParting(key: string): void {
    this.partings.get(key)?.end();
    this.partings.delete(key);
  }

  private judgeReason(isRight: boolean, heard: string): void {
    const { oracle } = this.world;
    if (!isRight && oracle.isExact) oracle.fail("sdk", `${heard}, which nothing caused`);
  }
}

export const kickText = "out you go";
