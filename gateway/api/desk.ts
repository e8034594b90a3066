import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { type ErrorCode, type Failure, HandoverError, toFailure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { encodeFramed } from "../../proto/format/index.ts";
import type { App } from "../../sdk/app.ts";
import { callsRoute, controlRoute, relayMediaType, type RelayRoute } from "../../sdk/remote/routes.ts";
import { readBody } from "./json-body.ts";
import { ApiMetrics } from "./metrics.ts";
import { operations, perform } from "./operations.ts";
import { readQuestions, relayCall, relayControl } from "./relayed.ts";
import { statusOf } from "./statuses.ts";

/** A caller that leaves an answer unread for this long loses its connection. */
const unreadMs = 30_000;

/** One request, with what it has of the API's room. */
interface Visit {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Aborted when the caller hangs up before it has its answer. */
  readonly signal: AbortSignal;
  bytes: number;
  /** It has given all of its room back. */
  hasEnded: boolean;
}

interface Route {
  /** For the metrics. */
  readonly operation: string;
  readonly bodyBytes: number;
  answer(visit: Visit, body: Buffer): Promise<void>;
}

/** Answers the API's requests, within its limits. */
export class Desk {
  readonly metrics: ApiMetrics = new ApiMetrics(() => this.#calls);
  /** From now on each answer ends its connection, so that the caller's next one goes to another gateway. */
  isLeaving = false;
  readonly #app: App;
  readonly #admit: (request: IncomingMessage) => void;
  readonly #routes = new Map<string, Route>();
  readonly #refused = new WeakSet<Socket>();
  #calls = 0;
  #bytes = 0;

  /** `admit` throws for a request that may not come in. */
  constructor(app: App, admit: (request: IncomingMessage) => void) {
    const { uplink } = app.handle;
    this.#app = app;
    this.#admit = admit;
    for (const operation of Object.keys(operations)) {
      const answer: Route["answer"] = (visit, body) => this.#answerJson(operation, visit, body);
      this.#routes.set(`/v1/${operation}`, { operation, bodyBytes: limits.apiBodyBytes, answer });
    }
    this.#addRelay(
      callsRoute,
      (call, signal) => relayCall(uplink, call, signal),
      ({ failure }) => failure,
    );
    this.#addRelay(
      controlRoute,
      (control) => relayControl(uplink, control),
      ({ response }) => (response.case === "failure" ? response.value : undefined),
    );
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { socket } = request;
    // Otherwise a connection with no token could take room with the refusals of requests that it pipelines.
    if (this.#refused.has(socket)) return void socket.destroy();
    const route = this.#routes.get((request.url ?? "").split("?", 1)[0]!.replace(/\/$/, ""));
    const hangUp = new AbortController();
    const visit: Visit = { request, response, signal: hangUp.signal, bytes: 0, hasEnded: false };
    // A response that waits behind another on its connection is not closed along with that connection.
    const left = (): void => {
      socket.off("close", left);
      response.off("close", left);
      this.#hold(visit, -visit.bytes);
      visit.hasEnded = true;
      if (!response.writableFinished) hangUp.abort();
    };
    socket.on("close", left);
    response.on("close", left);
    let status: number | undefined;
    try {
      this.#admit(request);
      if (route === undefined || request.method !== "POST") {
        status = route === undefined ? 404 : 405;
        const paths = Object.keys(operations).map((name) => `/v1/${name}`);
        throw new HandoverError("InvalidArgument", `the API takes a POST to one of ${paths.join(", ")}`);
      }
      await route.answer(visit, await this.#receive(visit, route.bodyBytes));
    } catch (caught) {
      const { code, message, mayHaveRun = false } = toFailure(caught);
      if (!(caught instanceof HandoverError)) this.#app.handle.uplink.log.error({ err: caught }, "an API call failed");
      this.metrics.calls.inc({ operation: route?.operation ?? "unknown", code });
      const error = { code, message, mayHaveRun };
      if (response.headersSent) response.destroy();
      else this.#respond(visit, status ?? statusOf(error), JSON.stringify({ error }));
    }
  }

  /** A body of a stated length gets its room at once, so that half-sent bodies cannot crowd each other out. */
  #receive(visit: Visit, mostBytes: number): Promise<Buffer> {
    const { request } = visit;
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let received = 0;
      const refuse = (code: ErrorCode, message: string): void => {
        request.off("data", take).off("end", finish);
        chunks.length = 0;
        this.#hold(visit, -visit.bytes);
        reject(new HandoverError(code, message));
      };
      const reserve = (bytes: number): void => {
        this.#hold(visit, bytes - visit.bytes);
        if (bytes > mostBytes) refuse("PayloadTooLarge", `the body has over ${mostBytes} bytes`);
        else if (this.#bytes > limits.apiBytes)
          refuse("Overloaded", `this gateway's API has over ${limits.apiBytes} bytes under way`);
      };
      const take = (chunk: Buffer): void => {
        chunks.push(chunk);
        received += chunk.length;
        if (received > visit.bytes) reserve(received);
      };
      const finish = (): void => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks.splice(0)));
      request.on("data", take).on("end", finish);
      request.on("error", () => refuse("Aborted", "the caller hung up"));
      reserve(Number(request.headers["content-length"] ?? 0));
    });
  }

  async #answerJson(operation: string, visit: Visit, body: Buffer): Promise<void> {
    const { host: fleet, handle } = this.#app;
    const context = { fleet, signal: visit.signal, newId: () => handle.uplink.newId() };
    this.#checkRoom(1);
    const text = await this.#timed(perform(operation, readBody(body), context));
    this.metrics.calls.inc({ operation, code: "OK" });
    this.#respond(visit, 200, text);
  }

  #addRelay<Question, Answer>(
    route: RelayRoute<Question, Answer>,
    relay: (question: Question, signal: AbortSignal) => Promise<Answer>,
    failureOf: (answer: Answer) => Failure | undefined,
  ): void {
    const answer: Route["answer"] = async (visit, body) => {
      const questions = readQuestions(route, body);
      this.#checkRoom(questions.length);
      let left = questions.length;
      let pieces: Uint8Array[] = [];
      const flush = (): void => {
        const { response } = visit;
        if (response.writableEnded) return;
        const bytes = Buffer.concat(pieces);
        pieces = [];
        // nginx would otherwise keep the quick answers until it has the slow ones.
        if (!response.headersSent)
          this.#head(visit, 200, { "content-type": relayMediaType, "x-accel-buffering": "no" });
        this.#write(visit, bytes, left === 0);
      };
      const answers = questions.map(async (question) => {
        const answered = await this.#timed(relay(question, visit.signal));
        this.metrics.calls.inc({ operation: "relay", code: failureOf(answered)?.code ?? "OK" });
        if (--left > 0 && pieces.length === 0) setImmediate(flush);
        pieces.push(...encodeFramed(route.answer, answered));
      });
      await Promise.all(answers);
      flush();
    };
    this.#routes.set(route.path, { operation: "relay", bodyBytes: route.bodyBytes, answer });
  }

  #checkRoom(calls: number): void {
    if (this.#calls + calls <= limits.apiCalls) return;
    throw new HandoverError("Overloaded", `this gateway's API has ${this.#calls} calls under way`);
  }

  async #timed<Value>(call: Promise<Value>): Promise<Value> {
    const startedMs = performance.now();
    this.#calls++;
    try {
      return await call;
    } finally {
      this.#calls--;
      this.metrics.seconds.observe((performance.now() - startedMs) / 1000);
    }
  }

  #respond(visit: Visit, status: number, text: string): void {
    const { request, response } = visit;
    const body = Buffer.from(`${text}\n`);
    if (status === 401) {
      this.#refused.add(request.socket);
      response.setHeader("www-authenticate", "Bearer").setHeader("connection", "close");
    }
    if (status === 405) response.setHeader("allow", "POST");
    if (status === 429 || status === 503) response.setHeader("retry-after", "1");
    this.#head(visit, status, { "content-type": "application/json", "content-length": body.length });
    this.#write(visit, body, request.readableEnded);
    // Most clients read nothing until they have written all, and would see a reset in place of the refusal.
    if (!request.readableEnded) request.on("end", () => response.end()).resume();
  }

  #head({ response }: Visit, status: number, headers: Readonly<Record<string, string | number>>): void {
    if (this.isLeaving) response.setHeader("connection", "close");
    response.writeHead(status, headers);
  }

  /** The bytes count against the API's room until the caller has taken them. */
  #write(visit: Visit, bytes: Buffer, isLast: boolean): void {
    const { response, signal } = visit;
    if (signal.aborted) return;
    // Replies can be far larger than their calls, so refusing new calls does not bound them.
    if (this.#bytes > 2 * limits.apiBytes && response.writableLength > 0) return void response.destroy();
    this.#hold(visit, bytes.length);
    const taken = (): void => {
      this.#hold(visit, -bytes.length);
      clearTimeout(overdue);
    };
    const overdue = setTimeout(() => response.destroy(), unreadMs).unref();
    if (isLast) response.end(bytes, taken);
    else response.write(bytes, taken);
  }

  #hold(visit: Visit, bytes: number): void {
    if (visit.hasEnded) return;
    visit.bytes += bytes;
    this.#bytes += bytes;
  }
}
