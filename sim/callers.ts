import type { CallOptions, Fleet, HandoverError } from "../sdk/index.ts";
import type { Delays } from "./delays.ts";
import { type Errand, keyOf, refTo, type Target } from "./errand.ts";
import type { Oracle, Stamp } from "./oracle.ts";
import { drift } from "./timeline.ts";
import type { Program, World } from "./world.ts";

type Needs = World & { readonly oracle: Oracle; readonly delays: Delays };

/** The apps that only call. They send errands to the objects of every game, and run the games' own scripts. */
export class Callers {
  private readonly streams = new Map<Program, number>();
  private readonly scripts = new Set<{ readonly program: Program }>();
  private readonly world: Needs;

  constructor(world: Needs) {
    this.world = world;
  }

  start(durationMs: number, objects: readonly Target[]): void {
    const { dice } = this.world;
    for (let count = objects.length === 0 ? 0 : dice.integer(10, 20 + 2 * objects.length); count > 0; count--)
      this.after(dice.between(0, durationMs), (_, program) => this.burst(program, objects));
  }

  /** Runs a script in one of the callers. It has to end, unless that process dies. */
  after(delayMs: number, script: (fleet: Fleet, program: Program) => unknown): void {
    const { dice, pods, timeline } = this.world;
    timeline.after(delayMs, () => {
      const { program } = dice.pick(pods.filter(({ serves, isGone }) => !isGone && !serves)) ?? {};
      if (program === undefined) return;
      const running = { program };
      this.scripts.add(running);
      program.process.defer(() => {
        void Promise.resolve(script(program.app.host, program)).then(() => this.scripts.delete(running));
      });
    });
  }

  unfinished(): string | undefined {
    const running = [...this.scripts].find(({ program }) => program.process.isAlive);
    return running && `a script of ${running.program.pod.name} has not ended`;
  }

  /** Resolves with a call's value or its error, and checks the time that it took. */
  attempt<Value>(program: Program, what: string, call: Promise<Value>): Promise<Value | HandoverError> {
    return this.world.delays.time(what, call, { process: program.process }).catch((error: HandoverError) => error);
  }

  /** Sends one errand, and follows it to its end. */
  post(program: Program, to: Target, errand: Omit<Errand, "stamp">, options: CallOptions): Promise<void> {
    const { dice, oracle, delays, timeline } = this.world;
    const stream = this.streams.get(program) ?? oracle.newStream();
    this.streams.set(program, stream);
    const isSend = dice.chance(0.5);
    const stamp = oracle.stamp(keyOf(to), isSend, { program, stream });
    const ref = refTo(program.app.host, to);
    const message = { ...errand, stamp };
    const call = isSend ? ref.send("run", message, options) : ref.request("run", message, options);
    const { timeoutMs = 30_000, signal } = options;
    const dueAtMs = timeline.nowMs + timeoutMs * (1 - drift) - 1;
    // A call that runs out of time fails as whatever held it up.
    const isDue = ({ code }: HandoverError): boolean =>
      code === "Aborted" ? signal?.aborted === true : timeline.nowMs >= dueAtMs;
    const timed = delays.time(`message ${stamp.id} to ${keyOf(to)}`, call, { process: program.process });
    const ended = oracle.follow(stamp, timed as Promise<Stamp | void>, isDue);
    this.watchDeadline(program, stamp, timeoutMs, ended);
    return ended;
  }

  /** No slow turn explains a call that outlasts its deadline. */
  private watchDeadline({ process }: Program, { id }: Stamp, timeoutMs: number, ended: Promise<void>): void {
    if (timeoutMs > 30_000) return;
    const terms = { process, keys: [], allowanceMs: timeoutMs * (1 + drift) };
    void this.world.delays.time(`message ${id}, with a deadline of ${timeoutMs} ms,`, ended, terms);
  }

  private burst(program: Program, objects: readonly Target[]): void {
    const { dice } = this.world;
    const to = dice.pick(objects)!;
    const options = this.callOptions(program);
    for (let count = dice.pick([1, 1, 2, 6]); count > 0; count--)
      void this.post(program, to, this.errandFor(to, objects), options);
  }

  private callOptions({ process }: Program): CallOptions {
    const { dice } = this.world;
    if (dice.chance(0.05)) return { timeoutMs: Math.ceil(dice.scale(1, 300)) };
    if (!dice.chance(0.05)) return { timeoutMs: 90_000 };
    const controller = new AbortController();
    if (dice.chance(0.1)) controller.abort();
    else process.after(dice.scale(1, 200), () => controller.abort());
    return { timeoutMs: 90_000, signal: controller.signal };
  }

  private errandFor(to: Target, objects: readonly Target[]): Omit<Errand, "stamp"> {
    const { dice } = this.world;
    const maybe = <Value>(probability: number, value: () => Value): Value | undefined =>
      dice.chance(probability) ? value() : undefined;
    // A turn waits only for a later worker, so that no two wait for each other.
    const workers = objects.filter(({ type }) => type === "worker");
    const later = workers.slice(workers.indexOf(to) + 1);
    const waits = dice.chance(0.1);
    return {
      acts: dice.chance(0.7),
      waits,
      workMs: maybe(0.2, () => dice.scale(1, 150)),
      tell: waits ? dice.pick(later) : maybe(0.2, () => dice.pick(objects)),
      ask: maybe(0.15, () => dice.pick(later)),
      saves: dice.chance(0.08),
      timer: maybe(0.08, () => dice.pick(["beat", "alarm"])),
    };
  }
}
