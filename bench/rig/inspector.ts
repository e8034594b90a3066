import { once } from "node:events";
import type { Profiler } from "node:inspector";
import type { Child } from "../../e2e/processes/fixtures/child.ts";

export const inspectFlag = "--inspect=127.0.0.1:0";

interface Incoming {
  readonly id?: number;
  readonly method?: string;
  readonly result?: unknown;
}

/** Looks into a process that was started with `inspectFlag`, so that no code of the benchmark's has to run in it. */
export class Inspector {
  readonly #socket: WebSocket;
  readonly #waiting = new Map<number, (result: unknown) => void>();
  #lastId = 0;
  #onExit = (): void => this.close();

  static async open(child: Child): Promise<Inspector> {
    const socket = new WebSocket(/ws:\S+/.exec(await child.line("Debugger listening on"))![0]);
    await once(socket, "open");
    const inspector = new Inspector(socket);
    await inspector.#call("NodeRuntime.notifyWhenWaitingForDisconnect", { enabled: true });
    return inspector;
  }

  private constructor(socket: WebSocket) {
    this.#socket = socket;
    socket.addEventListener("message", ({ data }: MessageEvent<string>) => {
      const { id = 0, method, result } = JSON.parse(data) as Incoming;
      if (method === "NodeRuntime.waitingForDisconnect") this.#onExit();
      this.#waiting.get(id)?.(result);
    });
    socket.addEventListener("close", () => this.#waiting.forEach((settle) => settle(undefined)));
  }

  /** Returns the way to stop. A process that exits first is held until its profile has been fetched. */
  async profile(): Promise<() => Promise<Profiler.Profile | undefined>> {
    let stopped: Promise<Profiler.Profile | undefined> | undefined;
    const stop = (): Promise<Profiler.Profile | undefined> =>
      (stopped ??= this.#call<Profiler.StopReturnType | undefined>("Profiler.stop").then((result) => {
        this.close();
        return result?.profile;
      }));
    await this.#call("Profiler.enable");
    await this.#call("Profiler.start");
    this.#onExit = () => void stop();
    return stop;
  }

  /** The heap and the buffers that survive a full collection. */
  async liveBytes(): Promise<number> {
    // Buffers are freed by the collection after the one that finds their owners dead.
    for (let i = 0; i < 2; i++) await this.#call("HeapProfiler.collectGarbage");
    const { heapUsed, arrayBuffers } = await this.#evaluate<NodeJS.MemoryUsage>("process.memoryUsage()");
    return heapUsed + arrayBuffers;
  }

  close(): void {
    this.#socket.close();
  }

  async #evaluate<Value>(expression: string): Promise<Value> {
    const parameters = { expression, returnByValue: true };
    return (await this.#call<{ result: { value: Value } }>("Runtime.evaluate", parameters)).result.value;
  }

  #call<Result>(method: string, params: object = {}): Promise<Result> {
    return new Promise((resolve) => {
      // A process that was killed answers nothing, and its socket's end may have been seen already.
      if (this.#socket.readyState === WebSocket.CLOSED) return resolve(undefined as Result);
      this.#waiting.set(++this.#lastId, resolve as (result: unknown) => void);
      this.#socket.send(JSON.stringify({ id: this.#lastId, method, params }));
    });
  }
}
