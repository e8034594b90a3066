import { checkpoints } from "../core/checkpoints.ts";
import { delivery } from "../core/delivery.ts";
import { plugIn } from "../core/feature.ts";
import { lifecycle } from "../core/lifecycle.ts";
import { safePoints } from "../core/safe-points.ts";
import { background } from "./background/index.ts";
import { inspection } from "./inspection/index.ts";
import { matchmaking } from "./matchmaking/index.ts";
import { membership } from "./membership/index.ts";
import { sessions } from "./sessions/index.ts";
import { timers } from "./timers/index.ts";
import { views } from "./views/index.ts";

export { features } from "../core/feature.ts";

// Features hear of each event in this order.
plugIn(lifecycle);
plugIn(delivery);
plugIn(checkpoints);
plugIn(safePoints);
plugIn(timers);
plugIn(background);
plugIn(sessions);
plugIn(membership);
plugIn(matchmaking);
plugIn(inspection);
plugIn(views);
