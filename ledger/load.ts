import { type Clock, sleep } from "../common/clock.ts";
import { HandoverError, toFailure } from "../common/error.ts";
import { Callers, type CallerEnvironment, type Target } from "./callers.ts";
import type { ObjectAudit, Evidence, ViolationKind } from "./check/evidence.ts";
import { check } from "./check/index.ts";
import { codesOfACrash } from "./check/messages.ts";
import { actorType, type Setup } from "./objects.ts";
import { type Verdict, verdictOf } from "./verdict.ts";
import { castFor, defaultWorkload, type Workload } from "./workload.ts";

interface LoadOptions extends CallerEnvironment, Partial<Workload> {
  /** Begins every id, and serves for one run only. Random unless given. */
  readonly prefix?: string;
}

interface Progress {
  readonly completed: number;
  readonly failed: number;
  /** The longest call since the previous `progress()`. */
  readonly slowestMs: number;
}

export interface Load {
  /** Resolves once every object exists, every player is in a room, and the calls have begun. */
  readonly ready: Promise<void>;
  progress(): Progress;
  /** Stops calling, waits for what is under way, and checks every object. A host has to be serving. */
  stop(): Promise<Verdict>;
}

const objectsAtOnce = 256;
const pollMs = 100;
/** The violations that a join or a tick shows while it is still on its way. Only these are given time to clear. */
const passingKinds: ReadonlySet<ViolationKind> = new Set(["timer-stopped", "membership", "callback"]);

/** Puts a fleet under load. Its hosts serve `ledgerTypes`. */
export function startLoad(options: LoadOptions): Load {
  return new RunningLoad(options);
}

class RunningLoad implements Load {
  readonly ready: Promise<void>;
  readonly #clock: Clock;
  readonly #workload: Workload;
  readonly #run: string;
  readonly #callers: Callers;
  #calling: Promise<void> = Promise.resolve();
  #verdict: Promise<Verdict> | undefined;

  constructor({ fleets, clock, random, prefix, ...given }: LoadOptions) {
    const chosen = Object.entries(given).filter(([, value]) => value !== undefined);
    this.#workload = { ...defaultWorkload, ...Object.fromEntries(chosen) };
    this.#clock = clock;
    this.#run = Math.floor(random() * 2 ** 40).toString(36);
    const cast = castFor(this.#workload, prefix ?? this.#run);
    if (fleets.length === 0 || cast.actors.length + cast.rooms.length === 0) {
      throw new HandoverError("InvalidArgument", "a load needs a fleet, and at least one Actor or room");
    }
    this.#callers = new Callers({ fleets, clock, random }, this.#workload, cast);
    this.ready = this.#start();
  }

  progress(): Progress {
    const { completed, failed, slowestMs } = this.#callers;
    this.#callers.slowestMs = 0;
    return { completed, failed, slowestMs };
  }

  stop(): Promise<Verdict> {
    return (this.#verdict ??= this.#finish());
  }

  async #start(): Promise<void> {
    const { targets } = this.#callers;
    const players = targets.filter((target) => target.room !== undefined);
    const others = targets.filter((target) => target.room === undefined);
    for (const group of [others, players]) await forEach(group, (target, i) => this.#open(target, i));
    this.#calling = this.#callers.run();
  }

  async #open({ key, lines, stateBytes, tickMs, peer, room }: Target, index: number): Promise<void> {
    const { ref } = lines[index % lines.length]!;
    const { timeoutMs, crashes } = this.#workload;
    const setup: Setup = { run: this.#run, stateBytes, tickMs, peer, timeoutMs, save: crashes, room };
    const deadline = this.#clock.now() + 2 * timeoutMs;
    // The hosts may still be starting, whether or not they will crash.
    if (ref.type !== actorType) await this.#persist(() => ref.getOrCreate(undefined, { timeoutMs }));
    while (!(await this.#persist(() => ref.request("open", setup, { timeoutMs })))) {
      if (this.#clock.now() > deadline) throw new HandoverError("DeadlineExceeded", `${key} never got into its room`);
      await sleep(this.#clock, pollMs / 5);
    }
  }

  async #finish(): Promise<Verdict> {
    const callers = this.#callers;
    const { targets } = callers;
    const { crashes, timeoutMs, tickMs, roomTickMs } = this.#workload;
    callers.stop();
    await this.ready;
    // Every call has a deadline. A call that outlasts its deadline by this much is left to show as unanswered.
    await this.#within(2 * timeoutMs, this.#calling);
    await forEach(targets, (target) => this.#within(2 * timeoutMs, callers.flush(target)));

    const pauses = Object.fromEntries(targets.map(({ key, pauseMs }) => [key, Math.round(pauseMs * 10) / 10]));
    const audits = new Map<string, ObjectAudit | string>();
    const evidence: Evidence = { audits, streams: targets.flatMap(({ lines }) => lines.map(({ stream }) => stream)) };
    const deadline = this.#clock.now() + timeoutMs + Math.max(tickMs, roomTickMs);
    let due = targets;
    for (;;) {
      await forEach(due, async (target) => void audits.set(target.key, await this.#audit(target)));
      const violations = check(evidence, this.#workload);
      // After a crash, a send that has resolved may still be on its way again.
      const passing = violations.filter(({ kind }) => passingKinds.has(kind) || (crashes && kind === "lost"));
      if (passing.length === 0 || this.#clock.now() > deadline) return verdictOf(evidence, violations, pauses);
      // Either of a room and a player may be the one that is behind.
      const everyRoom = passing.some(({ kind }) => kind !== "timer-stopped");
      const named = new Set(passing.map(({ object }) => object));
      due = targets.filter(
        ({ key, room, address }) => named.has(key) || (everyRoom && (room || address.type !== actorType)),
      );
      await sleep(this.#clock, Math.max(pollMs, tickMs / 2));
    }
  }

  async #audit({ lines }: Target): Promise<ObjectAudit | string> {
    const { timeoutMs, crashes } = this.#workload;
    let attempts = 0;
    const ask = (): Promise<unknown> =>
      lines[attempts++ % lines.length]!.ref.request("audit", undefined, { timeoutMs });
    try {
      return (await (crashes ? this.#persist(ask) : ask())) as ObjectAudit;
    } catch (caught) {
      const { code, message } = toFailure(caught);
      return `its audit failed as ${code}: ${message}`;
    }
  }

  async #persist<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const deadline = this.#clock.now() + 2 * this.#workload.timeoutMs;
    for (;;) {
      try {
        return await attempt();
      } catch (caught) {
        if (!codesOfACrash.has(toFailure(caught).code) || this.#clock.now() > deadline) throw caught;
      }
      await sleep(this.#clock, pollMs);
    }
  }

  #within(limitMs: number, work: Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(limitMs, resolve);
      work.finally(cancel).then(resolve, reject);
    });
  }
}

async function forEach<Each>(
  items: readonly Each[],
  visit: (item: Each, index: number) => Promise<void>,
): Promise<void> {
  const queue = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of queue) await visit(item, index);
  };
  await Promise.all(Array.from({ length: Math.min(objectsAtOnce, items.length) }, work));
}
