import type { Wire } from "../common/wire.ts";
import type { ShutdownResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import type { LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { HandoverError, Self } from "../sdk/index.ts";
import { incarnationOf, runningTwice } from "../sidecar/fixtures/insides.ts";
import type { Sidecar } from "../sidecar/sidecar.ts";
import type { Caller, Ending } from "../sidecar/store/store.ts";
import { brief, type Pod, type Program, type StoreMethod, type World } from "./world.ts";

/** What every object keeps in its state, so that the oracle can tell whether it is the state that it left. */
export interface Trail {
  /** The number of the turn that last changed it. 0 before the first. */
  turn: number;
  /** Its messages are numbered within this stream. A recovery starts a new one. */
  stream: number;
}

export interface Stamp {
  /** Rises with every message of the run. */
  readonly id: number;
  readonly stream: number;
  /** It comes from a copy that had already been replaced. */
  readonly isStale: boolean;
}

/** One generation of one object. */
interface Life {
  turn: number;
  turnsTaken: number;
  savedTurn: number;
  recoveredAtTurn: number;
  isDestroyed: boolean;
}

interface Sent {
  readonly key: string;
  readonly atTurn: number;
  readonly sender: Life | Program;
  runs: number;
  outcome: "accepted" | "refused" | "unknown" | undefined;
}

type Witness = Pick<Self<Trail>, "type" | "id" | "epoch" | "generation" | "state" | "recovered">;

/** A promise by its number, a rule in the SDK's docs, or that everything comes to rest. */
export type Rule = number | "sdk" | "settling";

export class Breach extends Error {
  constructor(rule: Rule, detail: string) {
    const broken = { sdk: "the SDK's contract", settling: "it did not settle" }[rule] ?? `promise ${rule}`;
    super(`${broken}: ${detail}`);
  }
}

/** Refusals that a message can get in any run, from an object that is destroyed or a fleet with no host. */
const ordinaryRefusals = new Set(["NotFound", "StaleGeneration", "SpotClosing"]);

/** Sees every turn, message and store call, and knows the promises. */
export class Oracle {
  violation: Breach | undefined;
  /** How often things happened, to show that the runs reach them. */
  readonly counts: Record<string, number> = {};
  readonly tickedAtMs = new Map<string, number>();
  private readonly refusedLater = new Set<unknown>();
  private turns = 0;
  private streams = 0;
  private readonly sent: Sent[] = [];
  private readonly lives = new Map<string, Life>();
  private readonly generations = new Map<string, number>();
  private readonly recoveredAtTurn = new Map<string, number>();
  private readonly owners = new Map<string, { epoch: number; connection: unknown; pod: Pod }>();
  private readonly homes = new Map<string, Set<Pod>>();
  private readonly lastRun = new Map<string, number>();
  private readonly world: World;

  constructor(world: World) {
    this.world = world;
  }

  /** The store has forgotten writes that nobody else knew of. That is outside what the promises assume. */
  get isLossy(): boolean {
    const { counts } = this;
    return (
      "eras" in counts &&
      (this.world.profile.parking || this.mayHaveCrashed || "parks" in counts || "removals" in counts)
    );
  }

  /** Nothing has happened that may cost an object anything. */
  get isExact(): boolean {
    return !this.mayHaveCrashed && !this.isLossy;
  }

  get mayHaveCrashed(): boolean {
    return this.world.pods.some(({ isHarmed }) => isHarmed);
  }

  count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  fail(rule: Rule, detail: string): void {
    this.violation ??= new Breach(rule, detail);
  }

  /** Fails unless `actual` is `expected`, as JSON. */
  expect(rule: Rule, what: string, actual: unknown, expected: unknown): void {
    const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
    if (got !== wanted) this.fail(rule, `${what} is ${got}, and should be ${wanted}`);
  }

  /** Whether a crash has hit the object, or a host that it has been on. */
  wasStruck(key: string): boolean {
    return this.recoveredAtTurn.has(key) || [...(this.homes.get(key) ?? [])].some(({ isHarmed }) => isHarmed);
  }

  /** Whether a fault accounts for the failure of a call. */
  excuses({ code }: HandoverError): boolean {
    // The store may have forgotten the farewell of a host that left.
    const isUntold = code === "OutcomeUnknown" && "eras" in this.counts && this.world.pods.some(({ isGone }) => isGone);
    return !this.isExact || isUntold;
  }

  newStream(): number {
    return ++this.streams;
  }

  isStale({ type, id, epoch }: Witness): boolean {
    return epoch < (this.owners.get(`${type}/${id}`)?.epoch ?? 0);
  }

  /** Every handler and hook begins here. Returns whether the turn counts. */
  onTurn(self: Witness, program: Program, isRecovery: boolean = false): boolean {
    const key = `${self.type}/${self.id}`;
    const { epoch, state, generation } = self;
    const { connection } = program;
    // An app cannot know at once that its link has ended, but nothing that it does can get out.
    if (connection?.isBroken !== false) return false;
    const owner = this.owners.get(key);
    if (this.isStale(self)) this.fail(1, `${key} took a turn in epoch ${epoch} after one in ${owner?.epoch}`);
    if (owner?.epoch === epoch && owner.connection !== connection)
      this.fail(1, `two hosts served epoch ${epoch} of ${key}`);
    if (owner?.epoch !== epoch) {
      this.owners.set(key, { epoch, connection, pod: program.pod });
      this.homes.set(key, (this.homes.get(key) ?? new Set<Pod>()).add(program.pod));
    }

    const life = this.lifeOf(key, generation);
    if (isRecovery) {
      this.count("recoveries");
      if (this.isExact) this.fail(5, `${key} came back from a checkpoint, and nothing crashed`);
      if (state.turn < life.savedTurn && !this.isLossy) this.fail(7, `${key} lost what save() had confirmed`);
      life.recoveredAtTurn = this.turns + 1;
      this.recoveredAtTurn.set(key, this.turns + 1);
    } else if (state.turn !== life.turn && !this.isLossy) {
      this.fail(
        this.mayHaveCrashed ? 7 : owner?.pod.isLeaving === true ? 6 : 2,
        `${key} has the state of turn ${state.turn}, not ${life.turn}, and was not told`,
      );
    }
    if (isRecovery || state.turn !== life.turn || state.stream === 0) state.stream = this.newStream();
    life.turn = state.turn = ++this.turns;
    life.turnsTaken++;
    return true;
  }

  onSaved({ type, id, generation }: Witness, turn: number): void {
    this.count("saves");
    const life = this.lifeOf(`${type}/${id}`, generation);
    life.savedTurn = Math.max(life.savedTurn, turn);
  }

  onDestroyed({ type, id, generation }: Witness): void {
    this.count("destructions");
    this.lifeOf(`${type}/${id}`, generation).isDestroyed = true;
  }

  /** Numbers a message from an object, or from a caller's `stream`. */
  stamp(key: string, from: Witness | { program: Program; stream: number }): Stamp {
    const sender = "program" in from ? from.program : this.lifeOf(`${from.type}/${from.id}`, from.generation);
    const id = this.sent.push({ key, atTurn: this.turns, sender, runs: 0, outcome: undefined }) - 1;
    return "program" in from
      ? { id, stream: from.stream, isStale: false }
      : { id, stream: from.state.stream, isStale: this.isStale(from) };
  }

  /** Follows a send or request to its end. A reply is the stamp of the turn that made it. */
  async follow({ id }: Stamp, call: Promise<Stamp | void>, isDue?: (error: HandoverError) => boolean): Promise<void> {
    const sent = this.sent[id] as Sent;
    try {
      const reply = await call;
      sent.outcome = "accepted";
      if (reply && reply.id !== id) this.fail(2, `request ${id} got the reply to ${reply.id}`);
      if (reply?.isStale === true) this.fail(1, `a replaced copy of ${sent.key} answered request ${id}`);
    } catch (caught) {
      const error = caught as HandoverError;
      const { code, mayHaveRun, message } = error;
      this.expect("sdk", `the name of the error "${message}"`, error.name, "HandoverError");
      this.count(code);
      sent.outcome = mayHaveRun ? "unknown" : "refused";
      const isExcused = this.excuses(error) || ordinaryRefusals.has(code) || isDue?.(error) === true;
      if (!isExcused) this.fail(2, `message ${id} to ${sent.key} failed as ${code}: ${message}`);
    }
  }

  onMessage(self: Witness, program: Program, { id, stream, isStale }: Stamp): boolean {
    if (!this.onTurn(self, program)) return false;
    const sent = this.sent[id] as Sent;
    this.count("messages");
    if (isStale) this.fail(1, `message ${id} got out of a copy that had been replaced`);
    // The first message of an Instance Spot runs again on a state that has lost it.
    const mayRepeat = this.isLossy || (self.type === "shrine" && self.recovered !== undefined);
    if (++sent.runs > 1 && !mayRepeat) this.fail(this.mayHaveCrashed ? 7 : 2, `message ${id} ran twice on ${sent.key}`);
    const pair = `${stream} ${sent.key}`;
    const last = this.lastRun.get(pair) ?? -1;
    // A call that has failed as OutcomeUnknown may still be on its way, from an incarnation that has ended.
    if (sent.outcome === "unknown") return true;
    if (id < last && !mayRepeat) this.fail(2, `message ${id} ran after ${last}, from the same sender, on ${sent.key}`);
    this.lastRun.set(pair, id);
    return true;
  }

  onTick(key: string): void {
    this.count("ticks");
    this.tickedAtMs.set(key, this.world.timeline.nowMs);
  }

  /** A send has failed whose sender had left by then, so that the log is the only one to tell. */
  onLateRefusal(key: unknown, code: unknown): void {
    if (ordinaryRefusals.has(String(code)) || this.mayHaveCrashed) this.refusedLater.add(key);
  }

  onNewEra(): void {
    this.count("eras");
  }

  onShutdown(pod: Pod, shutdown: ShutdownResponse | undefined): void {
    if (shutdown?.forced === true && !pod.isHarmed) this.fail(6, `${pod.name} gave up ${shutdown.abandoned} units`);
  }

  /** A listener closes a stream for few reasons, and a fault in handling a frame is not among them. */
  watchListener(dialler: Wire<LinkResponse>): Wire<LinkResponse> {
    return {
      send: (batch) => dialler.send(batch),
      close: (reason) => {
        const isOrdinary = /incarnation|ended|registered|reset|died|no answer|idle/.test(reason);
        if (!isOrdinary) this.fail("settling", `a sidecar could not handle a frame: ${reason}`);
        dialler.close(reason);
      },
    };
  }

  /** Returns what to do with the store's answer. */
  beforeStoreCall(method: StoreMethod, parameters: unknown[]): (answer: unknown) => void {
    const { world } = this;
    if (method === "park") this.count("parks");
    if (method === "destroy") this.count("removals");
    if (method === "swap")
      this.count(parameters[2] === (parameters[0] as Caller).incarnation ? "fences and local joins" : "swaps");
    return (answer) => {
      if (method !== "renew" && method !== "hosts")
        world.trace(() => `store: ${method} ${brief(parameters)} → ${brief(answer)}`);
      if (method === "end" && answer === true) this.onEnding(parameters[0] as Ending);
    };
  }

  /** Promise 1, as the sidecars see it: no two of them run an object under a valid lease. */
  afterStep(): void {
    const linked: Sidecar[] = [];
    for (const { serves, sidecar, sidecarProcess, program } of this.world.pods)
      if (serves && sidecarProcess.isAlive && program.connection?.isBroken === false) linked.push(sidecar);
    const key = linked.length > 1 ? runningTwice(linked) : undefined;
    if (key !== undefined) this.fail(1, `two hosts run ${key}`);
  }

  /** A message that has yet to run or be answered, and that no crash accounts for. */
  unfinished(): string | undefined {
    for (const [id, { key, atTurn, sender, runs, outcome }] of this.sent.entries()) {
      if (outcome === "refused" && runs > 0 && !this.isLossy)
        this.fail(7, `message ${id} ran, and its sender was told that it had not`);
      if (outcome === undefined && "pod" in sender && sender.process.isAlive)
        return `message ${id} to ${key} has no result`;
      if (outcome !== "accepted" || runs > 0 || this.isLossy) continue;
      if (this.refusedLater.has(key) && !("pod" in sender)) continue;
      const senderCrashed =
        !("pod" in sender) && (sender.recoveredAtTurn > atTurn || (sender.isDestroyed && this.mayHaveCrashed));
      // What a crash took may have been a new generation, or one that was destroyed before it could be told.
      const mayBeGone = this.mayHaveCrashed && this.world.profile.parking && !/^(worker|shrine)/.test(key);
      if (!senderCrashed && !mayBeGone && (this.recoveredAtTurn.get(key) ?? 0) <= atTurn)
        return `message ${id} to ${key} was accepted and has not run`;
    }
    return undefined;
  }

  private onEnding({ incarnation, unless }: Ending): void {
    if (unless === undefined) return;
    this.count("death marks");
    const pod = this.world.pods.find(({ sidecar }) => incarnationOf(sidecar) === incarnation);
    if (pod?.isHarmed === false && !pod.isGone)
      this.fail(7, `${pod.name} was marked dead, and nothing was wrong with it`);
  }

  private lifeOf(key: string, generation: number): Life {
    let life = this.lives.get(`${key} ${generation}`);
    if (life !== undefined) return life;
    const previous = this.lives.get(`${key} ${this.generations.get(key)}`);
    // An object whose host crashed while it was being created does not come back.
    const wasStillborn = previous?.turnsTaken === 1 && this.wasStruck(key);
    if (previous?.isDestroyed === false && !this.isLossy && !wasStillborn)
      this.fail(7, `${key} began a new generation without being destroyed`);
    life = { turn: 0, turnsTaken: 0, savedTurn: 0, recoveredAtTurn: 0, isDestroyed: false };
    this.lives.set(`${key} ${generation}`, life);
    this.generations.set(key, generation);
    return life;
  }
}
