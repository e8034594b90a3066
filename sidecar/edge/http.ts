import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { HostPort } from "../../common/address.ts";
import { listenOn } from "../../common/listen.ts";
import type { Log } from "../../common/log.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Admin } from "../admin/admin.ts";
import { hangOf, hostStateName } from "./host-state.ts";
import type { Metrics } from "./metrics.ts";
import type { Readiness } from "./readiness.ts";

export interface HttpParts {
  readonly admin: Pick<Admin, "state" | "status" | "whyClosed" | "wantsAppRestarted">;
  readonly terminate: () => Promise<void>;
  readonly readiness: Readiness;
  readonly metrics: Metrics;
  /** Without a token there is no preStop hook. */
  readonly prestopToken: string | undefined;
  readonly log: Log;
}

export interface HttpListener {
  readonly address: string;
  close(): Promise<void>;
}

type Answer = [status: number, text: string, contentType?: string];

/** The kubelet's probes and preStop hook, and the metrics. */
export async function listenHttp(address: HostPort, parts: HttpParts): Promise<HttpListener> {
  const answering = new Set<Promise<void>>();
  const server = createServer((request, response) => {
    const answered: Promise<void> = answer(request, parts)
      .catch((err: unknown): Answer => {
        parts.log.error({ err }, "an HTTP request failed");
        return [500, "failed; see the sidecar's log\n"];
      })
      .then(([status, text, contentType = "text/plain"]) => {
        response.writeHead(status, { "content-type": contentType }).end(text);
        answering.delete(answered);
      });
    answering.add(answered);
  });
  return {
    address: await listenOn(server, address, parts.log),
    async close() {
      const closed = once(server.close(), "close");
      await Promise.all(answering);
      // An answer reaches its socket a tick after `end`.
      setImmediate(() => server.closeAllConnections());
      await closed;
    },
  };
}

async function answer({ url = "", headers }: IncomingMessage, parts: HttpParts): Promise<Answer> {
  switch (url.split("?", 1)[0]) {
    case "/livez":
      return [200, "alive\n"];
    case "/applivez":
      return parts.admin.wantsAppRestarted()
        ? [503, `${hangOf(parts.admin.status())}\n`]
        : [200, "no restart is needed\n"];
    case "/readyz": {
      const state = parts.admin.state();
      const closed = parts.admin.whyClosed();
      if (parts.readiness.isReady(state))
        return closed === undefined ? [200, "ready\n"] : [503, `not ready: ${closed}\n`];
      const why = state === HostState.HUNG ? `: ${hangOf(parts.admin.status())}` : "";
      return [503, `not ready: ${hostStateName(state)}${why}\n`];
    }
    case "/metrics":
      return [200, await parts.metrics.render(parts.admin.status()), parts.metrics.contentType];
    case "/prestop":
      if (parts.prestopToken === undefined || !matches(headers.authorization, `Bearer ${parts.prestopToken}`)) {
        return [403, "the preStop token is missing or wrong\n"];
      }
      await parts.terminate();
      return [200, "stopped\n"];
    default:
      return [404, "try /readyz, /livez or /metrics\n"];
  }
}

function matches(given: string | undefined, secret: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given ?? ""), digest(secret));
}
