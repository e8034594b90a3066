import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Failure, failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { createMembership, MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import { DropReason, type Join, MembershipSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { Kind, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { isUserSpot } from "../routing/placement.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import { isFree, isLosingMember } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Mailroom } from "../units/mailroom.ts";
import type { Residents } from "../units/residents.ts";
import { type Identity, type Mail, type Resident, type Token, Unit } from "../units/unit.ts";

type News = MessageInitShape<typeof MembershipSchema>;

const recountLeases = 3;
const recountRetryMs = 250;

export const busy = (key: string): Failure => failure("Busy", `${key} is in the middle of another move`);

interface MembershipsNeeds {
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
}

/**
 * Applies each change of membership that the store has made: it regroups the units, and emits every `$joined`, `$left`,
 * `$entered` and `$members`. None of these has a deadline.
 */
export class Memberships {
  private recountsUntilMs = -Infinity;
  private readonly needs: MembershipsNeeds;

  constructor(needs: MembershipsNeeds) {
    this.needs = needs;
  }

  /** The Spot on this host, if it can take a member right now. */
  openSpot({ spot: key, generation }: Pick<Join, "spot" | "generation">): Resident | Failure {
    const spot = this.needs.residents.withKey(key);
    if (spot === undefined || !this.needs.profile.isServing) return busy(key);
    if (!isUserSpot(spot.type)) return failure("WrongType", `${key} is not a Spot that takes members`);
    if (generation !== 0 && generation !== spot.generation)
      return failure("NotFound", `${key} was destroyed after it approved`);
    const { life } = spot.unit;
    const mayGo = life.holder !== undefined && !isLosingMember(life);
    return life.phase === "loading" || spot.mayRetire || mayGo ? busy(key) : spot;
  }

  /**
   * The store has made `member` a member of `spot`. A member that was already on this host comes with the `token` of its
   * leave, which this releases. A member that has just arrived has never been opened, and has none.
   */
  enter(member: Resident, spot: Resident | undefined, payload: Uint8Array, token?: Token): void {
    const { lives, mailroom } = this.needs;
    const from = member.unit;
    const { spot: previousSpot, generation } = member;
    const joined = spot?.unit.isGone ? undefined : spot;
    const closing = joined !== undefined && awaitsDestruction(joined);
    member.spot = joined?.key ?? "";
    if (from.root === member) this.tellPerActorSpot({ member: member.key, spot: previousSpot, generation }, member);
    const mail = [
      mailTo(member, "$entered", { spot: member.spot, previousSpot, payload, closing }),
      ...from.takeMailOf(member),
    ];
    const to = joined?.type.kind === Kind.SPOT_WIDE ? joined.unit : from.root === member ? from : new Unit(member);
    this.regroup(member, to);
    if (joined !== undefined) {
      joined.unit.joins++;
      joined.unit.pushBeforeEnd(mailTo(joined, "$joined", { member: member.key, payload, closing, generation }));
    }
    for (const each of mail) to.push(each);
    if (to.root !== member) {
      lives.assign(to, [member]);
      mailroom.answerWaiters(member.key);
    } else if (to.life.phase === "loading") lives.open(to);
    if (from.root !== member) tellSpotWideSpot(from, member);
    if (token !== undefined) lives.release(token);
    if (joined !== undefined) mailroom.handOut(joined.unit);
  }

  /** A member of a frozen SpotWide unit has moved to another host. Releases the `token` of its leave. */
  onMovedOut(member: Resident, token: Token): void {
    const { lives } = this.needs;
    member.unit.takeMailOf(member);
    lives.remove(member, DropReason.MOVED);
    tellSpotWideSpot(member.unit, member);
    lives.release(token);
  }

  /** The store has destroyed an object that was not in a SpotWide unit. `sender` is the object, if it ran here. */
  onDestroyed({ key, spot, generation }: Omit<Identity, "epoch">, sender?: Resident): void {
    this.tellPerActorSpot({ member: key, spot, generation, destroyed: true }, sender);
  }

  /** A `$left` can be lost with the host that held it, so when a host ends the PerActor Spots here ask the store. */
  onHostEnded(): void {
    const { scheduler, timings, residents } = this.needs;
    this.recountsUntilMs = scheduler.now() + recountLeases * timings.leaseMs;
    void this.recount([...residents.units]);
  }

  /** A PerActor Spot that was on its way here when a host ended has to ask the store too. */
  onArrived(units: readonly Unit[]): void {
    if (this.needs.scheduler.now() < this.recountsUntilMs) void this.recount(units);
  }

  /** The Spot may be on any host. As a send of the member's, `$left` keeps its order and travels in its outbox. */
  private tellPerActorSpot(news: News & { spot: string }, sender: Resident | undefined): void {
    const { directory, router } = this.needs;
    // A member that has arrived from a SpotWide Spot was reported to that Spot by the host that it left.
    if (news.spot === "" || directory.knownTypes.get(typeOfKey(news.spot))?.kind === Kind.SPOT_WIDE) return;
    const payload = encode(MembershipFormat, createMembership(news));
    router.sendFor(sender, createCall({ key: news.spot, toSpot: true, handler: "$left", payload, start: Start.NEVER }));
  }

  private async recount(units: readonly Unit[]): Promise<void> {
    const { session, mailroom, scheduler } = this.needs;
    const spots = units.filter(({ root, isGone }) => root.type.kind === Kind.PER_ACTOR && !isGone);
    if (spots.length === 0) return;
    const joinsBefore = spots.map(({ joins, life }) => (life.changes === 0 ? joins : -1));
    const keys = spots.map(({ root }) => root.key);
    // The host's own idea of the era may be old, and until a new era has settled the store lacks members.
    const lists = await session.run(async (store, caller) =>
      (await store.lookup(caller, [])).settled ? store.members(caller, keys) : undefined,
    );
    const unsure = spots.filter((unit, index) => {
      if (lists === undefined || !isFree(unit.life) || unit.joins !== joinsBefore[index]) return true;
      unit.push(mailTo(unit.root, "$members", { members: lists[index] }));
      mailroom.handOut(unit);
      return false;
    });
    if (unsure.length > 0) scheduler.after(recountRetryMs, () => void this.recount(unsure));
  }

  private regroup(member: Resident, to: Unit): void {
    const from = member.unit;
    if (from === to) return;
    if (from.root === member) this.needs.lives.end(from);
    else from.members?.delete(member);
    member.unit = to;
    if (to.root === member) this.needs.residents.units.add(to);
    else (to.members ??= new Set()).add(member);
  }
}

/** The Spot of a frozen unit hears `$left` before its next turn, unless it has yet to hear that a member came. */
function tellSpotWideSpot(unit: Unit, member: Resident): void {
  const left = mailTo(unit.root, "$left", { member: member.key });
  const waiting = unit.mailbox.splice(0);
  const position = waiting.findLastIndex(({ call }) => call.handler === "$joined") + 1;
  unit.mailboxBytes = 0;
  for (const mail of waiting.toSpliced(position, 0, left)) unit.push(mail);
}

function awaitsDestruction(spot: Resident): boolean {
  return spot.mayRetire && spot.unit.mailbox.some(({ to, call }) => to === spot && call.handler === "$destroy");
}

/** The sidecar puts such mail straight into the mailbox, however full that is. */
function mailTo(to: Resident, handler: "$joined" | "$left" | "$entered" | "$members", news: News): Mail {
  const payload = encode(MembershipFormat, createMembership(news));
  return { to, caller: "", call: createCall({ key: to.key, handler, payload }), isFirst: false };
}
