// What `handover/client` is under Node, which before version 22 has no WebSocket of its own.
import { WebSocket } from "ws";
import type { connect as connectInBrowser } from "./index.ts";
import { openSession } from "./session.ts";
import { overWebSockets } from "./websocket.ts";

export * from "./index.ts";

export const connect: typeof connectInBrowser = async (url, options = {}) =>
  openSession(
    options,
    overWebSockets(url, (each, protocols) => new WebSocket(each, protocols)),
  );
