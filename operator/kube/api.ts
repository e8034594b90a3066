import { KubeConfig, Watch } from "@kubernetes/client-node";
import { Agent, request, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";

export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** For `.catch`: turns the given HTTP statuses into undefined. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

export type Query = Readonly<Record<string, string>>;

/** The API server as plain JSON, so that an object has one shape whether it was listed, watched or written. */
export interface Api {
  get<T>(path: string, query?: Query): Promise<T>;
  create<T>(path: string, body: object): Promise<T>;
  patch<T>(path: string, body: object, kind?: "merge" | "strategic-merge"): Promise<T>;
  delete(path: string, uid: string): Promise<void>;
  /** Resolves when the server ends the watch, and rejects on an error or after 30 s of silence. */
  watch(
    path: string,
    query: Query,
    signal: AbortSignal,
    onEvent: (type: string, object: unknown) => void,
  ): Promise<void>;
}

const requestTimeoutMs = 10_000;

export function connectApi(): Api {
  const config = new KubeConfig();
  config.loadFromDefault();
  const agent = new Agent({ keepAlive: true, maxSockets: 32, timeout: 30_000 });

  async function call<T>(method: string, path: string, body?: object, type: string = "application/json"): Promise<T> {
    const payload = body ? JSON.stringify(body) : "";
    // Node gives a DELETE no length, and the server would then take its body for the start of the next request.
    const headers = {
      "content-type": type,
      "content-length": Buffer.byteLength(payload),
      "user-agent": "handover-operator",
    };
    const options: RequestOptions = { method, headers };
    await config.applyToHTTPSOptions(options);
    const url = `${config.getCurrentCluster()?.server}${path}`;
    const [status, answer] = await new Promise<[number, Promise<string>]>((resolve, reject) => {
      request(url, { ...options, agent, signal: AbortSignal.timeout(requestTimeoutMs) }, (response) =>
        resolve([response.statusCode ?? 0, text(response)]),
      )
        .on("error", reject)
        .end(payload);
    });
    if (status < 300) return JSON.parse(await answer) as T;
    throw new ApiError(status, `${method} ${path}: ${status} ${reasonIn(await answer)}`);
  }

  return {
    get: (path, query) => call("GET", query ? `${path}?${new URLSearchParams(query).toString()}` : path),
    create: (path, body) => call("POST", path, body),
    patch: (path, body, kind = "merge") => call("PATCH", path, body, `application/${kind}-patch+json`),
    delete: (path, uid) => call("DELETE", path, { preconditions: { uid } }),
    watch: (path, query, signal, onEvent) =>
      new Promise((resolve, reject) => {
        const finished = new AbortController();
        const done = (error: unknown): void => {
          finished.abort();
          if (error) reject(error);
          else resolve();
        };
        // The server ends a healthy watch before the client would call it silent.
        new Watch(config).watch(path, { ...query, timeoutSeconds: 25 }, onEvent, done).then((watch) => {
          if (signal.aborted) watch.abort();
          signal.addEventListener("abort", () => watch.abort(), { signal: finished.signal });
        }, reject);
      }),
  };
}

function reasonIn(answer: string): string {
  try {
    return (JSON.parse(answer) as { message?: string }).message ?? answer;
  } catch {
    return answer.trim();
  }
}
