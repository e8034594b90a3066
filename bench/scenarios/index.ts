import { backups } from "./backups.ts";
import { calls } from "./calls.ts";
import { clients } from "./clients.ts";
import { drain } from "./drain.ts";
import { joins, lifecycle, messages, start, timers } from "./features.ts";
import { hostDrain } from "./host-drain.ts";
import { httpApi } from "./http-api.ts";
import { input } from "./input.ts";
import { large } from "./large.ts";
import { matchmaking } from "./matchmaking.ts";
import { recovery } from "./recovery.ts";
import { idleRooms, rooms } from "./rooms.ts";
import { idle, mesh, scale } from "./scale.ts";
import type { Scenario } from "./scenario.ts";
import { shooter } from "./shooter.ts";
import { stop } from "./stop.ts";
import { views } from "./views.ts";

const goals = [shooter, calls, clients, input, stop, rooms, recovery, scale];
const features = [views, messages, joins, timers, lifecycle, start, httpApi, backups];
const costs = [drain, idleRooms, large, matchmaking, idle, mesh];

/** In the order of the report. */
export const scenarios: readonly Scenario[] = [...goals, ...features, ...costs, hostDrain];

/** Names for several scenarios at once. `host-drain` needs a cluster, and runs only by its own name. */
export const groups: Readonly<Record<string, readonly Scenario[]>> = {
  quick: [calls, drain],
  goals,
  features,
  costs,
  all: [...goals, ...features, ...costs],
};
