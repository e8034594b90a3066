import { systemClock } from "../common/clock.ts";
import { withSidecar } from "../common/conversations.ts";
import { dialFramed } from "../common/framed-socket.ts";
import type { Log } from "../common/log.ts";
import type { LinkEnvironment } from "../sdk/link/environment.ts";

/** How a gateway's process reaches the sidecar that listens on `socket`. */
export function sidecarAt(socket: string, log: Log): LinkEnvironment {
  return {
    connect: (incoming) => dialFramed(socket, withSidecar, incoming),
    clock: systemClock,
    random: Math.random,
    log,
    sidecarName: `the sidecar at ${socket}`,
    waitMs: 8_000,
    endsWithSidecar: true,
  };
}
