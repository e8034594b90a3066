import type { Blueprint } from "../../core/blueprint.ts";
import { CallSource } from "../../core/call-source.ts";
import { extend, type Feature } from "../../core/feature.ts";
import type { ListOptions } from "../../link/rooms/list.ts";
import type { Row } from "../../link/rooms/query.ts";
import { observers } from "../membership/observers.ts";
import { builtInCalls } from "../sessions/client-calls.ts";
import { sessionObservers } from "../sessions/streams.ts";
import {
  checkWithin,
  joinForClient,
  leaveForClient,
  leaveWithSession,
  noteChoice,
  noteFailure,
  reviewAwaited,
} from "./client-joins.ts";
import { awaitFirstMember, awaitsClosing, countdownPart, reviewEmptiness, stopCountdown } from "./emptiness.ts";
import { Exchange } from "./exchange.ts";
import { visitPart, visits } from "./formats.ts";
import { isOfListedType, isShown, lookSoon, reviewListing, unlist } from "./listing.ts";
import { keepLists, resumeLists, watchForClient } from "./lobby.ts";
import { approveMatch, listRoomsFor, suits, type Wanted, wishToMatch } from "./matches.ts";
import { roomOptions } from "./options.ts";

export const matchmaking: Feature = {
  options: roomOptions,
  self: {
    joinOrCreate(type: Blueprint | string, options?: Wanted): void {
      wishToMatch(this, type, options);
    },
  },
  handlers: { $match: approveMatch, $suits: suits },
  repeatedAfterMove: ["$match", "$suits"],
  parts: { closesAt: countdownPart, visit: visitPart },
  install: ({ services }) => new Exchange(services),

  started: ({ object }) => awaitFirstMember(object),
  startUndone: stopCountdown,
  arrived(object) {
    if (isOfListedType(object) || awaitsClosing(object)) lookSoon(object);
    resumeLists(object);
  },
  turnEnded({ work: { object }, endedAt }) {
    const { root } = object.queue;
    if (!object.gone && visits.get(object) !== undefined) reviewAwaited(object);
    if (!root.blueprint.takesMembers || root.gone) return;
    reviewEmptiness(root, endedAt);
    if (isOfListedType(root)) reviewListing(root, endedAt);
  },
  forgotten(object, reason) {
    unlist(object, reason === undefined);
    stopCountdown(object);
    keepLists(object, []);
  },
  isWakeful: (object) => object.blueprint.takesMembers && awaitsClosing(object),
  needsHost: (object) => object.blueprint.takesMembers && isShown(object),
};

extend(CallSource, {
  listRooms(type: Blueprint | string, options?: ListOptions): Promise<readonly Row[]> {
    return this.track(listRoomsFor(this, type, options));
  },
});

builtInCalls
  .set("$join", joinForClient)
  .set("$leave", leaveForClient)
  .set("$within", checkWithin)
  .set("$watch", watchForClient);
observers.push({ spotChosen: noteChoice, joinFailed: noteFailure });
sessionObservers.push((self, reason) => {
  keepLists(self.object, []);
  if (reason !== "replaced") leaveWithSession(self);
});
