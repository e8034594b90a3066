import { HandoverError } from "../../../common/error.ts";
import { idOfKey } from "../../../common/key.ts";
import type { Address } from "../../api/calls.ts";
import { durabilityOf } from "../../core/durability.ts";
import type { LiveObject } from "../../core/object.ts";
import { presentMembers } from "../membership/roster.ts";
import { broadcastThroughLog } from "./broadcast-log.ts";
import { type DefinedEvent, pushText } from "./events.ts";
import { ensureSessions, type Outlet, ownOutlet, sessionsOf } from "./outlet.ts";

// Each function encodes its value even if nobody listens, so that a bad one shows in the first test and not with the first player.

export function push(actor: LiveObject, event: DefinedEvent, value: unknown): void {
  if (actor.blueprint.kind !== "actor")
    throw new HandoverError("WrongType", "a Spot pushes with broadcast or member.push");
  emit(ownOutlet(actor), event, pushText(event, value));
}

export function pushToMember(spot: LiveObject, member: string, event: DefinedEvent, value: unknown): void {
  emit(outletTo(spot, member), event, pushText(event, value));
}

export function broadcast(spot: LiveObject, event: DefinedEvent, value: unknown, except?: Address | string): void {
  if (!spot.blueprint.takesMembers)
    throw new HandoverError("WrongType", "only a User Spot has members to broadcast to");
  const text = pushText(event, value);
  const skipped = typeof except === "object" ? `${except.type}/${except.id}` : undefined;
  const isSkipped = ({ member }: Outlet): boolean => member === skipped || idOfKey(member) === except;
  const outlets = except === undefined ? audienceOf(spot) : audienceOf(spot).filter((outlet) => !isSkipped(outlet));
  const isLogged =
    spot.blueprint.mode === "SpotWide" && durabilityOf(spot.queue) === "confirmed" && !event.isLatestWins;
  if (isLogged && outlets.length > 0) broadcastThroughLog(spot, outlets, text);
  else for (const outlet of outlets) emit(outlet, event, text);
}

export function audienceOf(spot: LiveObject): readonly Outlet[] {
  return (ensureSessions(spot).audience ??= [...presentMembers(spot)].flatMap(
    (member) => outletTo(spot, member) ?? [],
  ));
}

function outletTo(spot: LiveObject, member: string): Outlet | undefined {
  if (spot.blueprint.mode === "PerActor") return sessionsOf.get(spot)?.open.get(member);
  const actor = spot.queue.members?.get(member);
  return actor && ownOutlet(actor);
}

function emit(outlet: Outlet | undefined, event: DefinedEvent, text: string): void {
  outlet?.emit(text, event.isLatestWins ? event.name : undefined);
}
