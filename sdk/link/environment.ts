import type { Clock, Random } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import type { Connect } from "../../common/wire.ts";
import type { AppBatch, SidecarBatch } from "../../proto/gen/handover/app/v1/app_pb.ts";

/** All that a link to a sidecar knows of the outside world. */
export interface LinkEnvironment {
  readonly connect: Connect<AppBatch, SidecarBatch>;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  /** What errors call the sidecar. */
  readonly sidecarName?: string;
  /** `connect` leads to a gateway's HTTP API, which passes on calls and no notices. */
  readonly isRelayed?: boolean;
  /** A sidecar that exits in good order is not waited for. */
  readonly endsWithSidecar?: boolean;
  /** How long the first connection may keep failing. For ever unless given. Later ones are always tried for ever. */
  readonly waitMs?: number;
}
