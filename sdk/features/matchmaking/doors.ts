import type { HandoverError } from "../../../common/error.ts";
import type { Blueprint } from "../../core/blueprint.ts";
import type { LiveObject } from "../../core/object.ts";
import { hasCode } from "../../link/calls.ts";
import { quoted } from "../../link/rooms/query.ts";
import { CallFailure } from "../sessions/client-calls.ts";
import { ensureVisit } from "./formats.ts";
import { type RoomOptions, roomOptions } from "./options.ts";

// What a client has to get past before it may list, join or make rooms.

/** A client may spend this much ahead of time. */
const burstMs = 20_000;

export function doorsOf(blueprint: Blueprint): RoomOptions["doors"] {
  return roomOptions.of(blueprint).doors;
}

/** A type that is closed looks just like one that does not exist. */
export function openType({ services }: LiveObject, type: unknown, door: "list" | "join" | "create"): Blueprint {
  const blueprint = typeof type === "string" ? services.catalogue.types.get(type) : undefined;
  if (blueprint !== undefined && doorsOf(blueprint)[door]) return blueprint;
  const name = typeof type === "string" ? quoted(type) : "that type";
  throw new CallFailure("UnknownHandler", `no room of ${name} has \`client.${door}\``);
}

/** Charges the Actor for what its client has asked. The debt moves with the Actor, and time pays it off. */
export function pace(actor: LiveObject, costMs: number): void {
  const visit = ensureVisit(actor);
  const now = actor.uplink.clock.now();
  const paidAt = Math.max(visit.paidAt ?? now, now) + costMs;
  if (paidAt > now + burstMs) throw new CallFailure("Overloaded", "too many joins and lists; try again in a second");
  visit.paidAt = paidAt;
}

/** For the SDK's own checks of a client's input, whose messages name only what the client gave. */
export function asCallFailure<Value>(action: () => Value): Value {
  try {
    return action();
  } catch (caught) {
    if (!hasCode(caught, "InvalidArgument", "WrongType")) throw caught;
    throw new CallFailure("InvalidArgument", (caught as HandoverError).message);
  }
}
