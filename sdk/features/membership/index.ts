import { HandoverError } from "../../../common/error.ts";
import { keyOf, typeOfKey } from "../../../common/key.ts";
import type { Address, ReserveOptions } from "../../api/calls.ts";
import type { JoinOptions } from "../../api/self.ts";
import type { Blueprint } from "../../core/blueprint.ts";
import { extend, type Feature, imagePart } from "../../core/feature.ts";
import { ObjectRef } from "../../core/ref.ts";
import { addressOf, checkedMs } from "../../link/payload.ts";
import { answerDoubt, entered, leaveForGood } from "./entering.ts";
import { installEntrySpot, runEntryHook } from "./entry-spot.ts";
import { reservationSchema, rosterSchema, staysSchema, wishesSchema } from "./formats.ts";
import {
  memberJoined,
  memberLeft,
  memberOut,
  membersListed,
  noticeDeparture,
  reconcile,
  sendMembersAway,
} from "./members.ts";
import { MemberList, Neighbour } from "./neighbours.ts";
import { checkMembersAreServed, seating } from "./options.ts";
import { beginClosing, cancelClosing, forgetClosing, restoreRoster, rosters } from "./roster.ts";
import { approve, keepsSeat, releaseSeat, reserve } from "./seats.ts";
import { staysOf } from "./stays.ts";
import { joinFailed, kicked, resumeWishes, visibleSpot, wishesOf, wishToJoin, wishToLeave } from "./wishes.ts";

const defaultHoldMs = 15_000;

export const membership: Feature = {
  options: seating,
  self: {
    get currentSpot(): Address | undefined {
      const spot = visibleSpot(this);
      return spot === "" ? undefined : addressOf(spot);
    },
    get members(): MemberList {
      return new MemberList(this);
    },
    memberOf(type: Blueprint | string): Neighbour | undefined {
      const spot = visibleSpot(this);
      const name = typeof type === "string" ? type : type.type;
      return spot !== "" && typeOfKey(spot) === name ? new Neighbour(this, spot, true) : undefined;
    },
    join(spot: ObjectRef, request?: unknown, options?: JoinOptions): void {
      wishToJoin(this, spot, request, options);
    },
    leave(): void {
      wishToLeave(this);
    },
  },
  handlers: {
    $approve: approve,
    $reserve: reserve,
    $release: releaseSeat,
    $joined: memberJoined,
    $left: memberLeft,
    $members: membersListed,
    $out: memberOut,
    $entered: entered,
    $kick: kicked,
    $doubt: answerDoubt,
  },
  repeatedAfterMove: ["$approve"],
  parts: {
    joins: imagePart(
      wishesSchema,
      (actor) => wishesOf.get(actor),
      (actor, saved) => wishesOf.set(actor, saved),
    ),
    roster: imagePart(rosterSchema, (spot) => rosters.get(spot), restoreRoster),
    stays: imagePart(
      staysSchema,
      (actor, _now, forMove) => (forMove ? staysOf.get(actor) : undefined),
      (actor, saved) => staysOf.set(actor, saved),
      { isDispensable: () => true },
    ),
  },
  install({ options, services, objectIn }) {
    checkMembersAreServed(services.catalogue);
    installEntrySpot(options, services);
    return {
      receive(body) {
        if (body.case !== "joinFailed" || body.value.failure === undefined) return;
        const actor = objectIn(body.value.slot);
        if (actor !== undefined) joinFailed(actor, body.value.failure);
      },
    };
  },

  started: (self) => self.object.spot === "" && runEntryHook(self, "onJoined"),
  startUndone(object) {
    wishesOf.clear(object);
    rosters.clear(object);
    forgetClosing(object);
  },
  arrived(object, arrival) {
    if (object.blueprint.takesMembers) reconcile(object, arrival);
    else resumeWishes(object, arrival.cause === "crashed");
  },
  leftQueue: (spot, member) => noticeDeparture(spot, member.key),
  doomed(object) {
    if (object.blueprint.takesMembers) beginClosing(object);
  },
  spared: cancelClosing,
  closing: sendMembersAway,
  destroying: leaveForGood,
  forgotten: forgetClosing,

  isWakeful: (object) => wishesOf.get(object) !== undefined || rosters.get(object)?.closing === true,
  staysInMemory: keepsSeat,
  holdsOpen: (spot) => spot.blueprint.takesMembers && !!(rosters.get(spot)?.members.size || spot.queue.members?.size),
  isClosing: (spot) => rosters.get(spot)?.closing === true,
};

extend(ObjectRef, {
  reserve(party: readonly Address[], { holdMs, ...options }: ReserveOptions = {}): Promise<unknown> {
    const written = (): unknown => {
      if (!Array.isArray(party as unknown))
        throw new HandoverError("InvalidArgument", "reserve takes a list of Actors, as in reserve([ann, bob])");
      const members = party.map(({ type, id }) => keyOf(type, id));
      return reservationSchema.write({ members, holdMs: checkedMs("holdMs", holdMs ?? defaultHoldMs) }, 0);
    };
    return this.askFeature("$reserve", written, options);
  },
});
