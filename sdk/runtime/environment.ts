import type { Clock, Random } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import type { Connect } from "../../common/wire.ts";
import type { AppBatch, SidecarBatch } from "../../proto/gen/handover/app/v1/app_pb.ts";

/** All that an app's runtime knows of the outside world. */
export interface AppEnvironment {
  readonly connect: Connect<AppBatch, SidecarBatch>;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  /** What errors call the sidecar. */
  readonly sidecarName?: string;
  /** How long the first connection may keep failing. For ever unless given. Later ones are always tried for ever. */
  readonly waitMs?: number;
  /**
   * Called with the key of a unit's root whenever it could move: after each message and tick, or at a safe point. The
   * unit takes no further one until the promise settles, but it can be frozen. The test kit moves it meanwhile.
   */
  readonly betweenTurns?: (key: string) => Promise<void> | undefined;
}
