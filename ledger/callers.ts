import { type Clock, type Random, sleep } from "../common/clock.ts";
import type { Address, CallOptions, Directory, Ref } from "../sdk/index.ts";
import {
  newStream,
  noteCall,
  noteFailure,
  noteReceipt,
  noteSettled,
  type Receipt,
  type MessageSeries,
} from "./books.ts";
import { keyOfAddress, type LedgerMessage, refTo } from "./objects.ts";
import type { Cast, Mix, Role, Workload } from "./workload.ts";

export interface CallerEnvironment {
  /** Each of these connections is a separate sender to every object. */
  readonly fleets: readonly Directory[];
  readonly clock: Clock;
  readonly random: Random;
}

/** An object as the callers know it. */
export interface Target extends Role {
  readonly key: string;
  /** One for each fleet. */
  readonly lines: readonly Line[];
  pauseMs: number;
  /** The object may have sent messages that its peer has not accepted yet. */
  posted: boolean;
}

interface Line {
  readonly ref: Ref;
  readonly stream: MessageSeries;
}

type Handler = "record" | "save" | "ask" | "tell" | "post" | "hop";

const burstLength = 8;
const pauseAfterFailureMs = 50;

/** Makes numbered calls, and writes down how each ended. */
export class Callers {
  readonly targets: readonly Target[];
  completed: number = 0;
  failed: number = 0;
  /** The longest call since this was last set to 0. */
  slowestMs: number = 0;
  readonly #surroundings: CallerEnvironment;
  readonly #workload: Workload;
  readonly #rooms: readonly Role[];
  readonly #weights: readonly (readonly [keyof Mix, number])[];
  readonly #totalWeight: number;
  readonly #text: string;
  readonly #options: CallOptions;
  #walked = 0;
  #stopping = false;

  constructor(surroundings: CallerEnvironment, workload: Workload, { rooms, actors }: Cast) {
    this.#surroundings = surroundings;
    this.#workload = workload;
    this.#rooms = rooms;
    this.#weights = Object.entries(workload.mix) as [keyof Mix, number][];
    this.#totalWeight = this.#weights.reduce((sum, [, weight]) => sum + weight, 0);
    this.#text = "".padEnd(workload.textLength, "the quick brown fox ");
    this.#options = { timeoutMs: workload.timeoutMs };
    this.targets = [...rooms, ...actors].map((role) => {
      const key = keyOfAddress(role.address);
      const lines = surroundings.fleets.map((fleet, i) => ({
        ref: refTo(fleet, role.address),
        stream: newStream(`caller${i}`, key),
      }));
      return { ...role, key, lines, pauseMs: 0, posted: false };
    });
  }

  /** Resolves after `stop`, once every call has settled. */
  async run(): Promise<void> {
    await Promise.all(Array.from({ length: this.#workload.inFlight }, () => this.#keepCalling()));
  }

  stop(): void {
    this.#stopping = true;
  }

  /** Resolves once the peer has accepted all that `target` sent: one more send is awaited, and order does the rest. */
  async flush(target: Target): Promise<void> {
    if (target.posted) await this.#call(target, target.lines[0]!, "request", "tell");
  }

  async #keepCalling(): Promise<void> {
    const { clock, random } = this.#surroundings;
    const { thinkMs } = this.#workload;
    while (!this.#stopping) {
      const succeeded = await this.#act(this.targets[this.#walked++ % this.targets.length]!);
      if (!succeeded) await sleep(clock, pauseAfterFailureMs);
      if (thinkMs > 0) await sleep(clock, 2 * thinkMs * random());
    }
  }

  #act(target: Target): Promise<boolean> {
    const { random } = this.#surroundings;
    const line = this.#oneOf(target.lines);
    switch (this.#nextAction()) {
      case "request":
        return this.#call(target, line, "request", "record");
      case "send":
        return this.#call(target, line, "send", "record");
      case "burst": {
        const call = (): Promise<boolean> => this.#call(target, line, random() < 0.5 ? "request" : "send", "record");
        return Promise.all(Array.from({ length: burstLength }, call)).then((outcomes) => outcomes.every(Boolean));
      }
      case "tell": {
        const awaited = random() < 0.25;
        target.posted ||= !awaited;
        return this.#call(target, line, "request", awaited ? "tell" : "post");
      }
      case "ask":
        return this.#call(target, line, "request", target.mayAsk ? "ask" : "record");
      case "save":
        return this.#call(target, line, "request", "save");
      case "hop":
        if (target.room === undefined) return this.#call(target, line, "request", "record");
        return this.#call(target, line, "request", "hop", this.#oneOf(this.#rooms).address);
    }
  }

  async #call(target: Target, line: Line, how: "request" | "send", handler: Handler, room?: Address): Promise<boolean> {
    const { ref, stream } = line;
    const { clock } = this.#surroundings;
    const text = this.#text;
    const number = noteCall(stream);
    const message: LedgerMessage = room
      ? { from: stream.sender, number, text, room }
      : { from: stream.sender, number, text };
    const startedAt = clock.now();
    try {
      const reply = await ref[how](handler, message, this.#options);
      if (how === "request") noteReceipt(stream, number, text, reply as Receipt);
      if (handler === "save") stream.saved.push(number);
      this.completed++;
      return true;
    } catch (caught) {
      noteFailure(stream, number, caught);
      this.failed++;
      return false;
    } finally {
      noteSettled(stream, number);
      const waitedMs = clock.now() - startedAt;
      if (waitedMs > target.pauseMs) target.pauseMs = waitedMs;
      if (waitedMs > this.slowestMs) this.slowestMs = waitedMs;
    }
  }

  #nextAction(): keyof Mix {
    let point = this.#surroundings.random() * this.#totalWeight;
    for (const [action, weight] of this.#weights) if ((point -= weight) < 0) return action;
    return "request";
  }

  #oneOf<Each>(choices: readonly Each[]): Each {
    return choices[Math.floor(this.#surroundings.random() * choices.length)]!;
  }
}
