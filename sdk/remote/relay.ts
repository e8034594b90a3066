import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Cancel, Clock } from "../../common/clock.ts";
import { HandoverError, toFailure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Wire } from "../../common/wire.ts";
import { createSidecarFrame } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { AppBatch, Control, SidecarBatch, SidecarFrameSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { ActionAlarm, Agenda } from "../link/agenda.ts";
import { describe, hasCode, ignore } from "../link/calls.ts";
import { callsRoute, controlRoute, type RelayRoute } from "./routes.ts";

// An app with no sidecar runs the same code as one that has one, and this wire stands in for the sidecar's socket. The
// app's own courier numbers its sends, so it can repeat them through any gateway. The wire never reports a send as
// accepted: no store has the app's letters, so a send resolves with its receipt.

export interface PostListener<Answer> {
  answered(answer: Answer): void;
  /** Nothing follows. Unless `error.mayHaveRun`, no gateway has taken any of the questions. */
  ended(error?: HandoverError): void;
}

/** Makes one HTTP request. The listener is called later, and never after a cancellation. */
export type Post = <Question, Answer>(
  route: RelayRoute<Question, Answer>,
  questions: readonly Question[],
  listener: PostListener<Answer>,
) => Cancel;

const retryMs = { first: 10, longest: 1_000 };
/** A gateway that has not answered this long after a call's deadline is taken to be gone. */
const silenceMs = 3_000;
/** How long a closed wire goes on telling receivers to forget its sender. */
const farewellMs = 1_000;
/** One app leaves most of a gateway's room to others, and one object most of the app's. */
const callsOut = limits.apiCalls / 4;
const callsOutPerObject = 256;
const fullPostBytes = limits.apiBodyBytes - limits.payloadBytes - 2 ** 20;
const callOverheadBytes = 512;

interface Entry {
  readonly call: Call;
  readonly lane: Lane;
  readonly deadline: number;
  readonly overdue: ActionAlarm;
  /** Set while the call is out. */
  exchange: Exchange | undefined;
  isWithdrawn: boolean;
}

/** The calls to one object. Two HTTP requests can overtake each other, so those that are out all share one. */
interface Lane {
  readonly key: string;
  /** In order, and those that are out come first. */
  readonly entries: Set<Entry>;
  out: number;
}

/** One HTTP request, with the calls that it has yet to answer. */
interface Exchange {
  readonly entries: Set<Entry>;
  cancel: Cancel;
}

/** A plain caller's connection to a fleet, made of requests to the HTTP API. It has no I/O of its own. */
export class Relay implements Wire<AppBatch> {
  readonly #post: Post;
  readonly #clock: Clock;
  readonly #agenda: Agenda;
  readonly #incoming: Wire<SidecarBatch>;
  readonly #entries = new Map<number, Entry>();
  readonly #lanes = new Map<string, Lane>();
  /** Lanes that have calls, and none out. */
  readonly #ready = new Set<Lane>();
  readonly #posts = new Set<Cancel>();
  /** Objects for which some gateway may still hold a send. They must not forget its sender, or it could run again. */
  readonly #inDoubt = new Set<string>();
  readonly #retry = new ActionAlarm(() => this.#resume());
  #out = 0;
  #retryMs = retryMs.first;
  #phase: "idle" | "due" | "pausing" | "closed" = "idle";
  /** Why the last request was not taken, until one is. */
  #trouble: HandoverError | undefined;

  constructor(post: Post, clock: Clock, incoming: Wire<SidecarBatch>) {
    this.#post = post;
    this.#clock = clock;
    this.#agenda = new Agenda(clock);
    this.#incoming = incoming;
  }

  send({ frames }: AppBatch): void {
    for (const { body } of frames) {
      if (body.case === "hello") this.#greet();
      else if (body.case === "call") this.#add(body.value);
      else if (body.case === "cancel") this.#withdraw(body.value.id);
      else if (body.case === "control") this.#ask(body.value);
    }
  }

  close(): void {
    if (this.#phase === "closed") return;
    this.#phase = "closed";
    this.#agenda.close();
    for (const cancel of this.#posts) cancel();
    const last = [...this.#ready].flatMap(({ entries }) => [...entries].map(({ call }) => call));
    const farewells = last.filter((call) => isForget(call) && !this.#isInDoubt(call)).slice(0, callsOut);
    if (farewells.length === 0) return;
    const cancel = this.#post(callsRoute, farewells, { answered: ignore, ended: () => stopWaiting() });
    const stopWaiting = this.#clock.after(farewellMs, cancel);
  }

  /** A request with no calls tests the address and the token. */
  #greet(): void {
    this.#open(callsRoute, [], {
      answered: ignore,
      ended: (error) => {
        if (error === undefined) return this.#tell({ case: "welcome", value: {} });
        const failure = toFailure(asUnavailable(error));
        this.#tell({ case: "goodbye", value: { failure, final: !error.mayHaveRun && !isPassing(error) } });
      },
    });
  }

  #ask(control: Control): void {
    this.#open(controlRoute, [control], {
      answered: (value) => this.#tell({ case: "controlResult", value }),
      ended: (error) => {
        if (error === undefined) return;
        const response = { case: "failure", value: toFailure(asUnavailable(error)) } as const;
        this.#tell({ case: "controlResult", value: { id: control.id, response } });
      },
    });
  }

  #add(call: Call): void {
    const { key } = call;
    let lane = this.#lanes.get(key);
    if (lane === undefined) this.#lanes.set(key, (lane = { key, entries: new Set(), out: 0 }));
    const deadline = this.#clock.now() + call.timeoutMs;
    const overdue = new ActionAlarm(() => this.#expire(entry));
    const entry: Entry = { call, lane, deadline, overdue, exchange: undefined, isWithdrawn: false };
    this.#entries.set(call.id, entry);
    lane.entries.add(entry);
    this.#agenda.set(overdue, deadline);
    this.#review(lane);
  }

  /** A call that is out keeps its place, since it may still run and nothing may pass it. */
  #withdraw(id: number): void {
    const entry = this.#entries.get(id);
    if (entry === undefined) return;
    entry.isWithdrawn = true;
    if (entry.exchange === undefined) this.#remove(entry);
  }

  #expire(entry: Entry): void {
    const { call, exchange } = entry;
    if (exchange === undefined) {
      const why = `${describe(call)} waited behind the app's earlier calls`;
      return this.#fail(entry, this.#trouble ?? new HandoverError("DeadlineExceeded", why));
    }
    this.#noteDoubt(call);
    const why = `the gateway did not answer ${describe(call)} in time`;
    this.#fail(entry, new HandoverError("DeadlineExceeded", why, { mayHaveRun: true }));
    if (exchange.entries.size === 0) exchange.cancel();
  }

  #review(lane: Lane): void {
    if (lane.entries.size === 0) {
      this.#lanes.delete(lane.key);
      this.#ready.delete(lane);
    } else if (lane.out === 0) this.#ready.add(lane);
    if (this.#phase !== "idle" || this.#ready.size === 0) return;
    this.#phase = "due";
    this.#clock.defer(() => this.#phase === "due" && this.#resume());
  }

  #resume(): void {
    this.#phase = "due";
    while (this.#ready.size > 0 && this.#out < callsOut && this.#phase === "due") this.#dispatch();
    if (this.#phase === "due") this.#phase = "idle";
  }

  /** Makes one request of the calls that are ready. */
  #dispatch(): void {
    const exchange: Exchange = { entries: new Set(), cancel: ignore };
    const now = this.#clock.now();
    const calls: Call[] = [];
    let bytes = 0;
    const isFull = (): boolean => bytes >= fullPostBytes || this.#out >= callsOut;
    for (const lane of this.#ready) {
      if (isFull()) break;
      for (const entry of lane.entries) {
        const { call, deadline } = entry;
        if (isFull() || lane.out >= callsOutPerObject) break;
        if (isForget(call) && this.#isInDoubt(call)) {
          this.#remove(entry);
          this.#tell({ case: "result", value: { id: call.id } });
          continue;
        }
        this.#setExchange(entry, exchange);
        this.#agenda.set(entry.overdue, deadline + silenceMs);
        calls.push({ ...call, timeoutMs: Math.max(1, Math.ceil(deadline - now)) });
        bytes += call.payload.length + call.handler.length + callOverheadBytes;
      }
      this.#ready.delete(lane);
    }
    if (calls.length === 0) return;
    exchange.cancel = this.#open(callsRoute, calls, {
      answered: (value) => {
        const entry = this.#entries.get(value.id);
        if (entry?.exchange !== exchange) return;
        this.#trouble = undefined;
        this.#retryMs = retryMs.first;
        if (value.failure?.code === "OutcomeUnknown") this.#noteDoubt(entry.call);
        this.#remove(entry);
        this.#tell({ case: "result", value });
      },
      ended: (error) => exchange.entries.size > 0 && this.#broken(exchange, error),
    });
  }

  #broken({ entries }: Exchange, error: HandoverError | undefined): void {
    if (error !== undefined && isPassing(error)) return this.#putBack(entries, error);
    const refusal = error?.mayHaveRun === false ? error : undefined;
    const why = error?.message ?? "its answer ended early";
    for (const entry of entries) {
      if (refusal === undefined) this.#noteDoubt(entry.call);
      const lost = `${describe(entry.call)} lost its gateway: ${why}`;
      this.#fail(entry, refusal ?? new HandoverError("OutcomeUnknown", lost));
    }
  }

  /** No gateway has seen these calls, so they go again after a pause. */
  #putBack(entries: Set<Entry>, trouble: HandoverError): void {
    this.#trouble = trouble;
    if (this.#phase !== "pausing") {
      this.#phase = "pausing";
      this.#agenda.set(this.#retry, this.#clock.now() + this.#retryMs);
      this.#retryMs = Math.min(2 * this.#retryMs, retryMs.longest);
    }
    for (const entry of entries) {
      this.#setExchange(entry, undefined);
      this.#agenda.set(entry.overdue, entry.deadline);
      if (entry.isWithdrawn) this.#remove(entry);
      else this.#review(entry.lane);
    }
  }

  #setExchange(entry: Entry, exchange: Exchange | undefined): void {
    const change = Number(exchange !== undefined) - Number(entry.exchange !== undefined);
    entry.exchange?.entries.delete(entry);
    entry.exchange = exchange;
    exchange?.entries.add(entry);
    entry.lane.out += change;
    this.#out += change;
  }

  #remove(entry: Entry): void {
    this.#setExchange(entry, undefined);
    this.#agenda.clear(entry.overdue);
    this.#entries.delete(entry.call.id);
    entry.lane.entries.delete(entry);
    this.#review(entry.lane);
  }

  #fail(entry: Entry, error: HandoverError): void {
    this.#remove(entry);
    this.#tell({ case: "result", value: { id: entry.call.id, failure: toFailure(error) } });
  }

  #noteDoubt({ key, sequence }: Call): void {
    if (sequence > 0 && this.#inDoubt.size < limits.pendingCalls) this.#inDoubt.add(key);
  }

  #isInDoubt({ key }: Call): boolean {
    return this.#inDoubt.has(key) || this.#inDoubt.size >= limits.pendingCalls;
  }

  #open<Question, Answer>(
    route: RelayRoute<Question, Answer>,
    questions: readonly Question[],
    listener: PostListener<Answer>,
  ): Cancel {
    const cancel = this.#post(route, questions, {
      answered: (answer) => listener.answered(answer),
      ended: (error) => {
        this.#posts.delete(cancel);
        listener.ended(error);
      },
    });
    this.#posts.add(cancel);
    return () => {
      this.#posts.delete(cancel);
      cancel();
    };
  }

  #tell(body: NonNullable<MessageInitShape<typeof SidecarFrameSchema>["body"]>): void {
    this.#incoming.send({ $typeName: "handover.app.v1.SidecarBatch", frames: [createSidecarFrame({ body })] });
  }
}

function isForget({ handler }: Call): boolean {
  return handler === "$forget";
}

/** The request was not taken, and a later one may be. */
function isPassing(error: HandoverError): boolean {
  return !error.mayHaveRun && hasCode(error, "SidecarUnavailable", "Overloaded");
}

/** For a request that changes nothing, whose fate therefore does not matter. */
function asUnavailable(error: HandoverError): HandoverError {
  return error.mayHaveRun ? new HandoverError("SidecarUnavailable", error.message) : error;
}
