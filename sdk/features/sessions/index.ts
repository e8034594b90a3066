import type { Address } from "../../api/calls.ts";
import type { Session } from "../../api/sessions.ts";
import { durabilityOf } from "../../core/durability.ts";
import { extend, type Feature, imagePart } from "../../core/feature.ts";
import { loginService } from "../../link/token.ts";
import { Neighbour } from "../membership/neighbours.ts";
import { observers } from "../membership/observers.ts";
import { clientOptions } from "./access.ts";
import { attach, detach, runLastCall } from "./attaching.ts";
import { catchUpWithLog, closeLog, logPart } from "./broadcast-log.ts";
import { restoreSessions, resumeSessions, saveSessions, unplugSessions } from "./carrying.ts";
import { callerOf } from "./client-calls.ts";
import type { DefinedEvent } from "./events.ts";
import { follow, tellRoom } from "./following.ts";
import { sessionsSchema } from "./formats.ts";
import { issueTicket } from "./login.ts";
import { forgetAudience, ownOutlet, sessionsOf } from "./outlet.ts";
import { broadcast, push, pushToMember } from "./pushes.ts";
import { closeRoomStream, confirmStream, inviteAgain, listen, openRoomStream, stopWaiting } from "./rooms.ts";
import { announceEnd, sessionOf } from "./streams.ts";
import { Switchboard } from "./switchboard.ts";

export const sessions: Feature = {
  options: clientOptions,
  self: {
    get session(): Session | undefined {
      return sessionOf(this);
    },
    get caller(): Neighbour {
      return callerOf(this);
    },
    push(event: DefinedEvent, value?: unknown): void {
      push(this.live, event, value);
    },
    broadcast(event: DefinedEvent, value?: unknown, options?: { except?: Address | string }): void {
      broadcast(this.live, event, value, options?.except);
    },
  },
  handlers: {
    $bind: issueTicket,
    $attach: attach,
    $detach: detach,
    $client: runLastCall,
    $listen: listen,
    $follow: follow,
    $unfollow: stopWaiting,
    $confirm: confirmStream,
  },
  parts: { sessions: imagePart(sessionsSchema, saveSessions, restoreSessions), broadcasts: logPart },
  install({ options: { authenticate }, services, fleet }) {
    const switchboard = new Switchboard(services, fleet, authenticate);
    return {
      offers: authenticate === undefined ? [] : [loginService],
      receive(body) {
        if (body.case === "notice") switchboard.receive(body.value);
        else if (body.case === "hostEnded") switchboard.gatewayEnded(body.value.incarnation);
      },
      linkLost: () => switchboard.linkLost(),
    };
  },
  arrived(object, arrival) {
    catchUpWithLog(object);
    resumeSessions(object, arrival);
    if (arrival.cause !== "crashed") return;
    for (const outlet of sessionsOf.get(object)?.outlets.values() ?? []) inviteAgain(outlet);
    // The store may have put the Actor into a room since its image was taken.
    if (ownOutlet(object) !== undefined) tellRoom(object);
  },
  turnEnded({ work: { object } }) {
    // The checkpoint of a unit that is not confirmed leaves pushes out, so a log cannot be added to it.
    if (object.queue.members !== undefined && durabilityOf(object.queue) !== "confirmed") closeLog(object.queue.root);
  },
  stopping: closeLog,
  destroyed: announceEnd,
  forgotten: unplugSessions,
  isWakeful: (object) => !!sessionsOf.get(object)?.outlets.size,
  // A room waits until its clients have had its last pushes.
  holdsOpen: (object) => object.blueprint.takesMembers && !!sessionsOf.get(object)?.outlets.size,
};

extend(Neighbour, {
  push(event: DefinedEvent, value?: unknown): void {
    pushToMember(this.viewer, this.checkedKey(), event, value);
  },
});

observers.push({
  memberAdded(spot, member) {
    forgetAudience(spot);
    openRoomStream(spot, member);
  },
  memberOut(spot, member) {
    forgetAudience(spot);
    closeRoomStream(spot, member);
  },
  spotChanged: tellRoom,
});
