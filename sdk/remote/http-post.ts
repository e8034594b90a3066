import * as http from "node:http";
import * as https from "node:https";
import { cleanToken } from "../../common/api-token.ts";
import { type Failure, fromFailure, HandoverError, messageOf, toFailure } from "../../common/error.ts";
import { apiIdleMs, limits } from "../../common/limits.ts";
import { Splitter } from "../../common/splitter.ts";
import { encodeFramed } from "../../proto/format/index.ts";
import type { Post } from "./relay.ts";
import { relayMediaType } from "./routes.ts";

/** After this, a new connection may be given to a gateway that is there. */
const connectMs = 3_000;
/** An idle connection is closed before its gateway would close it, so that no call is written to a closing one. */
const idleMs = apiIdleMs - 1_000;
const refusalCharacters = 64 * 2 ** 10;

/** The URL with no slash at its end. No error quotes it, since a mistyped one may hold the token. */
export function cleanUrl(given: unknown): string {
  const text = typeof given === "string" || given instanceof URL ? String(given).trim() : "";
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw new HandoverError("InvalidArgument", "the API's URL must begin with http:// or https://");
  if (url.username + url.password + url.search + url.hash !== "")
    throw new HandoverError("InvalidArgument", "the API's URL takes no password, query or fragment");
  return url.origin + url.pathname.replace(/(\/v1)?\/*$/, "");
}

/** `url` is clean. `token` is asked before each request. */
export function httpPost(url: string, token: () => unknown): Post {
  const isSecure = url.startsWith("https:");
  const { Agent, request: open } = isSecure ? https : http;
  const agent = new Agent({ keepAlive: true, timeout: idleMs });
  return (route, questions, listener) => {
    let request: http.ClientRequest | undefined;
    let isConnected = false;
    let isOver = false;
    const end = (error?: HandoverError): void => {
      if (isOver) return;
      isOver = true;
      if (error !== undefined) request?.destroy();
      listener.ended(error);
    };
    const broken = (caught: unknown): void => {
      // A name with several addresses fails as an AggregateError, whose own message is empty.
      const why = messageOf(caught instanceof AggregateError ? caught.errors[0] : caught);
      if (isConnected) end(new HandoverError("OutcomeUnknown", `the connection to ${url} broke: ${why}`));
      else end(new HandoverError("SidecarUnavailable", `the HTTP API at ${url} cannot be reached: ${why}`));
    };
    const read = (response: http.IncomingMessage): void => {
      response.on("error", broken);
      if (response.statusCode !== 200 || response.headers["content-type"] !== relayMediaType) {
        let text = "";
        response.setEncoding("utf8").on("data", (chunk: string) => (text = (text + chunk).slice(0, refusalCharacters)));
        return void response.on("end", () => end(refusalOf(url, response.statusCode ?? 0, text)));
      }
      const splitter = new Splitter(limits.apiBodyBytes, (body) => {
        if (!isOver) listener.answered(route.answer.decode(body));
      });
      response.on("end", end).on("data", (chunk: Buffer) => {
        try {
          splitter.add(chunk);
        } catch (caught) {
          broken(caught);
        }
      });
    };
    try {
      const body = Buffer.concat(questions.flatMap((question) => encodeFramed(route.question, question)));
      const headers = { authorization: `Bearer ${cleanToken(token())}`, "content-type": relayMediaType };
      request = open(url + route.path, { method: "POST", agent, headers }, read).on("error", broken);
      request.on("socket", (socket) => {
        isConnected = request?.reusedSocket === true || !socket.connecting;
        if (isConnected) return;
        const overdue = setTimeout(() => broken(`no connection within ${connectMs} ms`), connectMs);
        socket.once("close", () => clearTimeout(overdue));
        socket.once(isSecure ? "secureConnect" : "connect", () => {
          isConnected = true;
          clearTimeout(overdue);
        });
      });
      request.end(body);
    } catch (caught) {
      queueMicrotask(() => end(fromFailure(toFailure(caught, "InvalidArgument"))));
    }
    return () => {
      isOver = true;
      request?.destroy();
    };
  };
}

function refusalOf(url: string, status: number, text: string): HandoverError {
  const failure = failureIn(text);
  if (failure !== undefined) return fromFailure(failure);
  // A proxy that gives up may have passed the request on.
  if (status >= 500) return new HandoverError("OutcomeUnknown", `${url} answered with the status ${status}`);
  if (status === 429) return new HandoverError("Overloaded", `${url} answered with the status ${status}`);
  if (status === 413) return new HandoverError("PayloadTooLarge", `${url} answered with the status ${status}`);
  const hint = status === 426 ? ", as the players' port does" : "";
  return new HandoverError(
    "InvalidArgument",
    `${url} is not the HTTP API: it answered with the status ${status}${hint}`,
  );
}

function failureIn(text: string): Failure | undefined {
  try {
    const { code, message, mayHaveRun } = (JSON.parse(text) as { error: Record<string, unknown> }).error;
    const isOurs = typeof code === "string" && typeof message === "string" && typeof mayHaveRun === "boolean";
    return isOurs ? { code, message, mayHaveRun } : undefined;
  } catch {
    return undefined;
  }
}
