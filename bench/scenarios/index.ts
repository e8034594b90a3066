import { calls } from "./calls.ts";
import { clients } from "./clients.ts";
import { drain } from "./drain.ts";
import { joins, lifecycle, messages, start, timers } from "./features.ts";
import { hostDrain } from "./host-drain.ts";
import { httpApi } from "./http-api.ts";
import { large } from "./large.ts";
import { matchmaking } from "./matchmaking.ts";
import { idleRooms, rooms } from "./rooms.ts";
import { idle, mesh, scale } from "./scale.ts";
import type { Scenario } from "./scenario.ts";
import { stop } from "./stop.ts";

const goals = [stop, calls, clients, drain, rooms, idleRooms, large, scale, idle];
const features = [messages, joins, matchmaking, timers, lifecycle, start, mesh, httpApi];

/** In the order of the report. */
export const scenarios: readonly Scenario[] = [...goals, ...features, hostDrain];

/** Names for several scenarios at once. `host-drain` needs a cluster, and runs only by its own name. */
export const groups: Readonly<Record<string, readonly Scenario[]>> = {
  quick: [calls, drain],
  goals,
  features,
  all: [...goals, ...features],
};
