import type { Wire } from "../common/wire.ts";
import type { ShutdownResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import type { LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { HandoverError, Self } from "../sdk/index.ts";
import { incarnationOf, runningTwice } from "../sidecar/fixtures/insides.ts";
import type { Sidecar } from "../sidecar/sidecar.ts";
import type { Caller, Ending } from "../sidecar/store/store.ts";
import { History, type Step } from "./history.ts";
import { brief, type Pod, type Program, quickSilenceMs, type StoreMethod, timings, type World } from "./world.ts";

/** What every object keeps in its state, so that the oracle can tell whether it is the state that it left. */
export interface Trail {
  /** The number of the turn that last changed it. 0 before the first. */
  turn: number;
  /** Its messages are numbered within this stream. The recovery of a periodic object starts a new one. */
  stream: number;
  /** The id of the message whose turn is waiting for something. */
  running: string | undefined;
}

export interface Stamp {
  /** Rises with every message of the run. */
  readonly id: number;
  readonly stream: number;
  /** It comes from a copy that had already been replaced. */
  readonly isStale: boolean;
  /** The turn that made it, or 0 for a caller's message. */
  readonly turn: number;
}

/** One generation of one object. */
interface Life {
  turn: number;
  /** Its last turn has left a state that cannot be saved. */
  isSpoilt: boolean;
  recoveredAtTurn: number;
  destroyedOn: Pod | undefined;
}

interface Sent {
  readonly key: string;
  readonly atTurn: number;
  readonly sender: Life | Program;
  readonly isSend: boolean;
  /** The sender's turn. */
  readonly madeIn: Step | undefined;
  /** That turn may have been confirmed without it, since it had already waited for something. */
  readonly isLate: boolean;
  /** Also those that a crash has taken back. */
  readonly runs: Step[];
  messageId: string | undefined;
  outcome: "accepted" | "refused" | "unknown" | undefined;
}

type Witness = Pick<Self<Trail>, "type" | "id" | "epoch" | "generation" | "state" | "recovered" | "messageId">;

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

type Needs = World & { readonly delays: { explain(cause: { kind: "crash" }, durationMs: number): void } };

/** Sees every turn, message and store call, and knows the promises. */
export class Oracle {
  violation: Breach | undefined;
  /** How often things happened, to show that the runs reach them. */
  readonly counts: Record<string, number> = {};
  readonly tickedAtMs = new Map<string, number>();
  /** An object keeps a value that cannot be saved, and its calls may fail with these words. */
  lastingMistake: string | undefined;
  /** The receivers that some host has logged a send to as undeliverable, because they did not exist. */
  readonly loggedAsMissing: Set<string> = new Set();
  /** The units that have started again from the store, since their state could not be saved. */
  readonly restarted = new Set<string>();
  private readonly history = new History();
  private streams = 0;
  private readonly sent: Sent[] = [];
  private readonly lives = new Map<string, Life>();
  private readonly destroyed = new Set<string>();
  private readonly generations = new Map<string, number>();
  private readonly recoveredAtTurn = new Map<string, number>();
  private readonly owners = new Map<string, { epoch: number; connection: unknown; pod: Pod }>();
  private readonly homes = new Map<string, Set<Pod>>();
  private readonly world: Needs;

  constructor(world: Needs) {
    this.world = world;
  }

  /** The store has forgotten writes that nobody else knew of. That is outside what the promises assume. */
  get isLossy(): boolean {
    const { counts } = this;
    return (
      "eras" in counts &&
      (this.world.profile.parking ||
        this.mayHaveCrashed ||
        "parks" in counts ||
        "removals" in counts ||
        this.restarted.size > 0)
    );
  }

  /** Nothing has happened that may cost an object anything. */
  get isExact(): boolean {
    return !this.mayHaveCrashed && !this.isLossy;
  }

  /** No crash may take back what has been answered. */
  get isDurable(): boolean {
    return !this.isLossy && !(this.world.profile.periodic && this.mayHaveCrashed);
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
  excuses(error: HandoverError): boolean {
    if (this.isOfLastingMistake(error)) return true;
    const { code, message } = error;
    // The store may have forgotten the farewell of a host that left.
    const isUntold = code === "OutcomeUnknown" && "eras" in this.counts && this.world.pods.some(({ isGone }) => isGone);
    const isOfFullStore = "full stores" in this.counts && message.includes("the store is full");
    const isOfRestart = code === "OutcomeUnknown" && [...this.restarted].some((key) => message.includes(`"${key}"`));
    return !this.isExact || isUntold || isOfFullStore || isOfRestart;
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
      if (this.isExact && !this.restarted.has(key))
        this.fail(5, `${key} came back from a checkpoint, and nothing crashed`);
      this.takeBack(self);
      life.destroyedOn = undefined;
      life.recoveredAtTurn = this.history.lastTurn + 1;
      this.recoveredAtTurn.set(key, life.recoveredAtTurn);
    } else if (life.isSpoilt) {
      if (state.turn === life.turn) this.fail(9, `${key} has kept a turn that left a state that cannot be saved`);
      this.takeBack(self);
    } else if (state.turn !== life.turn && !this.isLossy) {
      this.fail(
        this.mayHaveCrashed ? 7 : owner?.pod.isLeaving === true ? 6 : 2,
        `${key} has the state of turn ${state.turn}, not ${life.turn}, and was not told`,
      );
    }
    if (state.stream === 0 || ((isRecovery || state.turn !== life.turn) && !this.isDurable))
      state.stream = this.newStream();
    life.isSpoilt = false;
    life.turn = state.turn = this.history.add(key, generation).turn;
    return true;
  }

  /** The turn leaves a state that cannot be saved, so it has to be undone. */
  onSpoilt({ type, id, generation }: Witness): void {
    this.lifeOf(`${type}/${id}`, generation).isSpoilt = true;
  }

  onSaved(turn: number): void {
    this.count("saves");
    this.see(turn, "was saved");
  }

  /** Something that a turn has said has got out. */
  onHeard(turn: number, how: string): void {
    if (!this.world.profile.periodic) this.see(turn, how);
  }

  onDestroyed({ type, id, generation }: Witness): void {
    this.count("destructions");
    this.destroyed.add(`${type}/${id}`);
    this.lifeOf(`${type}/${id}`, generation).destroyedOn = this.owners.get(`${type}/${id}`)?.pod;
  }

  /** Numbers a message from an object, or from a caller's `stream`. */
  stamp(key: string, isSend: boolean, from: Witness | { program: Program; stream: number }): Stamp {
    const isCaller = "program" in from;
    const sender = isCaller ? from.program : this.lifeOf(`${from.type}/${from.id}`, from.generation);
    const { stream, turn } = isCaller ? { stream: from.stream, turn: 0 } : from.state;
    const made = { key, atTurn: this.history.lastTurn, sender, isSend, madeIn: this.history.step(turn) };
    const isLate = !isCaller && from.state.running !== undefined;
    const id = this.sent.push({ ...made, isLate, runs: [], messageId: undefined, outcome: undefined }) - 1;
    this.world.trace(() => `message ${id} is made for ${key}, by ${made.madeIn?.key ?? "a caller"} in turn ${turn}`);
    return { id, stream, turn, isStale: !isCaller && this.isStale(from) };
  }

  /** Follows a send or request to its end. A reply is the stamp of the turn that made it. */
  async follow({ id }: Stamp, call: Promise<Stamp | void>, isDue?: (error: HandoverError) => boolean): Promise<void> {
    const sent = this.sent[id] as Sent;
    try {
      const reply = await call;
      sent.outcome ??= "accepted";
      if (reply) this.onHeard(reply.turn, `answered request ${id}`);
      if (reply && reply.id !== id) this.fail(2, `request ${id} got the reply to ${reply.id}`);
      if (reply?.isStale === true) this.fail(1, `a replaced copy of ${sent.key} answered request ${id}`);
    } catch (caught) {
      const error = caught as HandoverError;
      const { code, mayHaveRun, message } = error;
      this.expect("sdk", `the name of the error "${message}"`, error.name, "HandoverError");
      this.count(code);
      this.world.trace(() => `message ${id} fails as ${code}: ${message}`);
      sent.outcome = mayHaveRun ? "unknown" : "refused";
      const isExcused = this.excuses(error) || ordinaryRefusals.has(code) || isDue?.(error) === true;
      if (!isExcused) this.fail(2, `message ${id} to ${sent.key} failed as ${code}: ${message}`);
    }
  }

  onMessage(self: Witness, program: Program, { id, stream, isStale, turn }: Stamp): boolean {
    if (!this.onTurn(self, program)) return false;
    const sent = this.sent[id] as Sent;
    const { key, runs, isSend, sender } = sent;
    const rule = this.mayHaveCrashed ? 7 : 2;
    this.count("messages");
    this.world.trace(() => `message ${id} runs as ${self.messageId}, in turn ${self.state.turn} of ${key}`);
    if (isStale && !isSend) this.fail(1, `message ${id} got out of a copy that had been replaced`);
    this.onHeard(turn, `sent message ${id}`);
    if (runs.length > 0 && !this.isLossy) {
      this.count("messages run again after a crash");
      // The store keeps the first message of an Instance Spot, even if it is a request.
      const mayRepeat = isSend || self.type === "shrine";
      if (!mayRepeat || runs.some(({ isUndone }) => !isUndone)) this.fail(rule, `message ${id} ran twice on ${key}`);
      if (isSend) this.expect("sdk", `the messageId of message ${id}`, self.messageId, sent.messageId);
    }
    sent.messageId = self.messageId;
    const step = this.history.step(self.state.turn)!;
    runs.push(step);
    // A request whose sender has given up or crashed may still be on its way, from an incarnation that has ended.
    const isOrphan = !isSend && "recoveredAtTurn" in sender && sender.recoveredAtTurn > sent.atTurn;
    if (sent.outcome === "unknown" || isOrphan || this.isLossy) return true;
    const last = this.history.of(key).findLast(({ message }) => message?.stream === stream)?.message?.id ?? -1;
    if (id < last) this.fail(rule, `message ${id} ran after ${last}, from the same sender, on ${key}`);
    step.message = { id, stream };
    return true;
  }

  onTick(key: string): void {
    this.count("ticks");
    this.tickedAtMs.set(key, this.world.timeline.nowMs);
  }

  /** A sender has been told that its send can never be delivered. */
  onUndelivered({ id }: Stamp, key: string, error: HandoverError): void {
    const { code, mayHaveRun } = error;
    const sent = this.sent[id] as Sent;
    this.count("sends undelivered");
    this.expect("sdk", `the receiver of the undelivered message ${id}`, key, sent.key);
    sent.outcome = mayHaveRun ? "unknown" : "refused";
    const isPeriodicsLoss = this.world.profile.periodic && this.excuses(error);
    if (!ordinaryRefusals.has(code) && !isPeriodicsLoss && !this.isOfLastingMistake(error) && !this.isLossy)
      this.fail(2, `message ${id} was given up as ${code}`);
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
    for (const [id, sent] of this.sent.entries()) {
      const { key, sender, runs, outcome } = sent;
      const hasRun = runs.some(({ isUndone }) => !isUndone);
      // A crash may take back what the sender was told, and it then sends again.
      const wasToldInVain = sent.isSend && "recoveredAtTurn" in sender && sender.recoveredAtTurn > sent.atTurn;
      if (outcome === "refused" && hasRun && !this.isLossy && !wasToldInVain)
        this.fail(7, `message ${id} ran, and its sender was told that it had not`);
      if (outcome === undefined && "pod" in sender && sender.process.isAlive)
        return `message ${id} to ${key} has no result`;
      if (!hasRun && this.isOwed(sent)) return `message ${id} to ${key} was accepted and has not run`;
    }
    return undefined;
  }

  private isOwed({ key, sender, isSend, madeIn, isLate, outcome }: Sent): boolean {
    if (!isSend || !this.isDurable) return false;
    const hasEnded = this.destroyed.has(key);
    // A crash can leave the send to be repeated after its receiver has ended, and then nobody is told.
    // A caller's send may have resolved by the time that its receiver is found missing. That is only logged.
    if ("pod" in sender && this.loggedAsMissing.has(key)) return false;
    if ("pod" in sender)
      return outcome === "accepted" && !(hasEnded && (this.wasStruck(key) || !sender.process.isAlive));
    // A destroyed object cannot be told that its receiver has ended too, or did not exist yet. That is only logged.
    if (sender.destroyedOn !== undefined && (hasEnded || this.loggedAsMissing.has(key))) return false;
    // A cache's database keeps a turn that was never confirmed, and a crash takes that turn's sends all the same.
    const isUnseenInCache = madeIn?.key.startsWith("cache/") === true && madeIn.seenAs === undefined;
    if (isUnseenInCache && (this.recoveredAtTurn.get(madeIn.key) ?? 0) > madeIn.turn) return false;
    return (outcome === "accepted" || (outcome === undefined && !isLate)) && madeIn?.isUndone === false;
  }

  private isOfLastingMistake({ message }: HandoverError): boolean {
    return this.lastingMistake !== undefined && message.includes(this.lastingMistake);
  }

  private see(turn: number, how: string): void {
    const step = this.history.step(turn);
    if (step === undefined) return;
    step.seenAs ??= how;
    if (step.isUndone && !this.isLossy) this.fail(7, `${step.key} lost turn ${turn}, which ${how}`);
  }

  private takeBack({ type, id, generation, state }: Witness): void {
    const key = `${type}/${id}`;
    if (this.history.step(state.turn)?.isUndone === true && !this.isLossy)
      this.fail(1, `${key} has the state of turn ${state.turn}, which a replaced copy took`);
    for (const { turn, seenAs } of this.history.takeBack(key, generation, state.turn)) {
      this.count("turns taken back");
      if (seenAs !== undefined) this.see(turn, seenAs);
    }
  }

  private onEnding({ incarnation, unless }: Ending): void {
    if (unless === undefined) return;
    this.count("death marks");
    const pod = this.world.pods.find(({ sidecar }) => incarnationOf(sidecar) === incarnation);
    if (pod?.isHarmed !== false || pod.isGone) return;
    const { profile, timeline, meshTroubleUntilMs } = this.world;
    // A host that loses the store and the mesh at once cannot be told from a dead one.
    pod.isHarmed = profile.quickTakeover && timeline.nowMs < meshTroubleUntilMs + quickSilenceMs;
    if (pod.isHarmed) this.world.delays.explain({ kind: "crash" }, timings.leaseMs);
    else this.fail(7, `${pod.name} was marked dead, and nothing was wrong with it`);
  }

  private lifeOf(key: string, generation: number): Life {
    let life = this.lives.get(`${key} ${generation}`);
    if (life !== undefined) return life;
    const previous = this.lives.get(`${key} ${this.generations.get(key)}`);
    // A full store or a crash fails a creation after `onStart`, and no hook tells of that.
    const mayHaveFailed = "full stores" in this.counts || this.wasStruck(key);
    const endedAtSecondTurn = this.history.of(key).at(-2)?.isFirst === true;
    const hasOnlyStarted =
      this.history.step(previous?.turn ?? 0)?.isFirst === true ||
      (endedAtSecondTurn && previous?.recoveredAtTurn === previous?.turn);
    // A start is also undone along with a first message that leaves a state which cannot be saved.
    const wasStillborn = (mayHaveFailed && hasOnlyStarted) || (endedAtSecondTurn && previous?.isSpoilt === true);
    if (previous !== undefined && previous.destroyedOn === undefined && !wasStillborn && !this.isLossy)
      this.fail(7, `${key} began a new generation without being destroyed`);
    life = { turn: 0, isSpoilt: false, recoveredAtTurn: 0, destroyedOn: undefined };
    this.lives.set(`${key} ${generation}`, life);
    this.generations.set(key, generation);
    return life;
  }
}
