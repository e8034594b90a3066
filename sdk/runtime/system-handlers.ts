import { runLastCall } from "../sessions/client-calls.ts";
import { issueTicket } from "../sessions/login.ts";
import { confirmStream, follow, listen } from "../sessions/rooms.ts";
import { attach, detach } from "../sessions/streams.ts";
import { finishBackground } from "./background.ts";
import { entered, kicked } from "./joins.ts";
import { create, destroy, expire, find, getOrCreate } from "./lifecycle.ts";
import { approve, memberJoined, memberLeft, membersListed, releaseSeat, reserve } from "./roster.ts";
import type { TurnSelf } from "./self.ts";

/** Runs in a turn like any handler. It decodes its own payload, and fails with a Verdict. */
type SystemHandler = (self: TurnSelf, payload: Uint8Array) => unknown;

let handlers: ReadonlyMap<string, SystemHandler> | undefined;

/** The handlers that every object has. The table is built on first use, because its modules import this one. */
export function systemHandler(name: string): SystemHandler | undefined {
  handlers ??= new Map<string, SystemHandler>([
    ["$create", create],
    ["$getOrCreate", getOrCreate],
    ["$find", find],
    ["$destroy", destroy],
    ["$expire", expire],
    ["$finished", finishBackground],
    ["$entered", entered],
    ["$kick", kicked],
    ["$approve", approve],
    ["$reserve", reserve],
    ["$release", releaseSeat],
    ["$joined", memberJoined],
    ["$left", memberLeft],
    ["$members", membersListed],
    ["$bind", issueTicket],
    ["$attach", attach],
    ["$detach", detach],
    ["$client", runLastCall],
    ["$listen", listen],
    ["$follow", follow],
    ["$confirm", confirmStream],
  ]);
  return handlers.get(name);
}
