import { canRead, readsUnconverted } from "../../common/compatibility.ts";
import { type Failure, failure } from "../../common/error.ts";
import { Capture, type Join } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { HostState, Kind, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { Departures } from "../move/departures.ts";
import type { Locator } from "../routing/locator.ts";
import type { Scheduler } from "../scheduler.ts";
import { isLosingMember } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Residents } from "../units/residents.ts";
import type { Resident, Token, TokenListener, Unit } from "../units/unit.ts";
import { busy, type Memberships } from "./memberships.ts";

interface JoinRequestsNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly links: MeshLinks;
  readonly locator: Locator;
  readonly residents: Residents;
  readonly lives: Lives;
  readonly memberships: Memberships;
  readonly departures: Departures;
}

/**
 * Carries out the app's Join frames, up to the swap in the store. The Spot's host makes the swap and keeps the Spot from
 * moving meanwhile, and the Actor's host holds the unit that the Actor leaves. So when a join and a drain meet, one of
 * them waits for the other.
 */
export class JoinRequests {
  private readonly needs: JoinRequestsNeeds;

  constructor(needs: JoinRequestsNeeds) {
    this.needs = needs;
  }

  onJoin(join: Join): void {
    const { residents, memberships } = this.needs;
    const member = residents.inSlot(join.slot);
    if (member === undefined) return;
    if (member.type.kind !== Kind.ACTOR)
      this.fail(member, failure("WrongType", `${member.key} is not an Actor, so it cannot join a Spot`));
    else if (member.spot === join.spot)
      this.fail(member, failure("AlreadyExists", `${member.key} is already in that Spot`));
    else if (join.spot === "" || residents.withKey(join.spot) !== undefined)
      this.inTurn(member, join, () => {
        const isOpen = join.spot === "" || !("code" in memberships.openSpot(join));
        this.takeUnit(member, isOpen, (token) => this.joinHere(member, join, token));
      });
    else void this.joinElsewhere(member, join);
  }

  /** Lets the next waiting member set out. The unit has had a turn since the last member left, or has none to take. */
  nextLeaver(unit: Unit): void {
    while (!isLosingMember(unit.life) && unit.leavers !== undefined) unit.leavers.values().next().value?.();
  }

  /** A unit loses one member at a time. The others queue, since retries would grow with the square of their number. */
  private inTurn(member: Resident, { timeoutMs }: Join, start: () => void): void {
    const { unit } = member;
    if (member === unit.root || (!isLosingMember(unit.life) && unit.leavers === undefined)) return start();
    const leavers = (unit.leavers ??= new Set());
    const leaveQueue = (then: () => void): void => {
      cancel?.();
      leavers.delete(setOut);
      if (leavers.size === 0) unit.leavers = undefined;
      then();
    };
    const setOut = (): void => leaveQueue(start);
    const expire = (): void =>
      leaveQueue(() => this.fail(member, failure("DeadlineExceeded", "the join ran out of time")));
    const cancel = timeoutMs > 0 ? this.needs.scheduler.after(timeoutMs, expire) : undefined;
    leavers.add(setOut);
  }

  /**
   * Calls `use` with a token for the member's unit, or with none if the unit is busy. A join that `maySucceed` goes ahead
   * of a drain that waits for a safe point, since that point may come only once members have left.
   */
  private takeUnit(member: Resident, maySucceed: boolean, use: (token: Token | undefined) => void): void {
    const { lives } = this.needs;
    const onAnswer: TokenListener = (failed, token) => {
      const mayLeave = failed === undefined && this.mayLeave(member);
      if (!mayLeave) lives.release(token);
      use(mayLeave ? token : undefined);
      this.afterLeave(token.unit);
    };
    if (maySucceed && lives.interrupt(member, onAnswer)) return;
    use(this.mayLeave(member) ? lives.takeForLeave(member) : undefined);
  }

  private mayLeave(member: Resident): boolean {
    const { residents, profile } = this.needs;
    // A member can come with its room while a claim of its own is under way. If it left, that claim would take its record.
    return residents.holds(member) && !profile.isClosing && !residents.unsettledKeys.has(member.key);
  }

  private joinHere(member: Resident, join: Join, taken: Token | undefined): void {
    const { lives, memberships, residents } = this.needs;
    const spot = join.spot === "" ? undefined : memberships.openSpot(join);
    if (spot !== undefined && "code" in spot) return this.fail(member, spot, taken);
    const onStopped: TokenListener = (failed, token) => {
      const finish = (outcome: Failure | undefined): void => {
        if (spot !== undefined) lives.endChange(spot.unit);
        lives.release(token);
        this.afterLeave(token.unit);
        if (outcome !== undefined) this.fail(member, outcome);
      };
      if (failed !== undefined || !residents.holds(member)) finish(failed ?? busy(member.key));
      else void this.swapHere(member, spot, join.payload, token).then(finish);
    };
    const token = taken && lives.pass(taken, onStopped);
    if (token === undefined) return this.fail(member, busy(member.key));
    if (spot !== undefined) lives.beginChange(spot.unit);
    lives.stop(token, { capture: Capture.NOTHING });
  }

  private async swapHere(
    member: Resident,
    spot: Resident | undefined,
    payload: Uint8Array,
    token: Token,
  ): Promise<Failure | undefined> {
    const { session, residents, lives, memberships, incarnationId } = this.needs;
    const { key, epoch } = member;
    if (!lives.commit(token)) return busy(key);
    const operation = session.newOperation();
    const swap = {
      objects: [{ key, epoch }],
      join: { spot: spot?.key ?? "", shared: spot?.type.kind === Kind.SPOT_WIDE },
    };
    const [won] = await session.run((store, caller) => store.swap(caller, operation, incarnationId, [swap]));
    if (won === undefined || token.unit.isGone) return busy(spot?.key ?? key);
    residents.setEpoch(member, won);
    memberships.enter(member, spot, payload, token);
    return undefined;
  }

  private async joinElsewhere(member: Resident, join: Join): Promise<void> {
    const { session, directory, locator, incarnationId } = this.needs;
    const { settled, locations } = await session.run((store, caller) => store.lookup(caller, [join.spot]));
    const [location] = locations;
    if (location === undefined && settled)
      return this.fail(member, failure("NotFound", `${join.spot} was destroyed after it approved`));
    if (!location?.owner) locator.wake(join.spot);
    const target = location?.owner ? await directory.find(location.owner) : undefined;
    if (target === undefined || target.info.incarnation === incarnationId) return this.fail(member, busy(join.spot));

    const { key, type } = member;
    const reader = target.types.get(type.name);
    if (type.pinned)
      return this.fail(member, failure("RelocationDisabled", `${key} is pinned, and ${join.spot} is on another host`));
    if (reader === undefined || !canRead(reader, type))
      return this.fail(member, failure("StateIncompatible", `the host of ${join.spot} cannot read a ${type.name}`));
    const to = { peer: target.info.incarnation, readers: readsUnconverted(reader, type) ? [] : [reader] };
    this.inTurn(member, join, () =>
      this.takeUnit(member, target.info.state === HostState.SERVING, (token) => this.depart(member, join, token, to)),
    );
  }

  private depart(
    member: Resident,
    { spot, generation, payload }: Join,
    token: Token | undefined,
    { peer, readers }: { peer: string; readers: TypeInfo[] },
  ): void {
    const { links, lives, departures } = this.needs;
    const link = links.to(peer);
    if (link === undefined || token === undefined) return this.fail(member, busy(member.key), token);
    departures.start({
      link,
      tokens: [token],
      readers,
      joining: { spot, generation, payload },
      onOutcome: (unit, outcome) => {
        if (outcome.kind === "lagged") lives.release(outcome.token);
        this.afterLeave(unit);
        if (outcome.kind === "moved") return;
        const isPassing = outcome.kind === "lagged" || ["RelocationFailed", "Aborted"].includes(outcome.failure.code);
        this.fail(member, isPassing ? busy(member.key) : outcome.failure);
      },
    });
  }

  /** A unit with mail lets the next member set out after its next turn. */
  private afterLeave(unit: Unit): void {
    if (unit.mailbox.length === 0) this.nextLeaver(unit);
  }

  private fail({ slot }: Resident, reason: Failure, unused?: Token): void {
    if (unused !== undefined) this.needs.lives.release(unused);
    this.needs.app.send({ case: "joinFailed", value: { slot, failure: reason } });
  }
}
