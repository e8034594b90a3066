import type { MoveCause } from "../common/activity.ts";
import type { Clock, Random } from "../common/clock.ts";
import type { Log } from "../common/log.ts";
import type { Wire } from "../common/wire.ts";
import type { Vitals } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Store } from "./store/store.ts";

/** All that a sidecar knows of the outside world. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly store: Store;
  /** Opens a stream to the sidecar that listens at `address`. */
  readonly dial: (address: string, incoming: Wire<LinkResponse>) => Wire<LinkRequest>;
  readonly observer?: Observer;
}

/** What happens, for metrics. Levels such as the mailbox depth are read from the sidecar's status. */
export interface Observer {
  moved(cause: MoveCause, units: number, pauseMs: number): void;
  notMoved(outcome: "failed" | "parked", units: number): void;
  drained(outcome: string, elapsedMs: number): void;
  activated(cause: "new" | "parked" | "crashed"): void;
  /** `waitedMs` is how long the oldest of these images waited for the store. */
  saved(objects: number, waitedMs: number): void;
  /** `wakeful` is the fleet's count of parked or orphaned units that have work waiting. */
  renewed(succeeded: boolean, wakeful: number): void;
  undelivered(sends: number): void;
  reported(vitals: Vitals): void;
}
