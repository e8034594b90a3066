import type { MessageInitShape } from "@bufbuild/protobuf";
import { fromFailure, HandoverError } from "../../common/error.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import { appProtocol, batchFrames, type Wire } from "../../common/wire.ts";
import { createAppFrame } from "../../proto/gen/handover/app/v1/app_format.ts";
import type {
  AppBatch,
  AppFrame,
  AppFrameSchema,
  Goodbye,
  SidecarFrame,
  Welcome,
} from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Offering } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { ActionAlarm, type Agenda } from "./agenda.ts";
import type { LinkEnvironment } from "./environment.ts";

const batchBytes = 2 ** 20;
const frameOverheadBytes = 64;
const retryMs = { first: 10, longest: 250 };
const complainAfterMs = 2_000;

export interface LinkListener {
  opened(welcome: Welcome): void;
  received(body: SidecarFrame["body"]): void;
  /** The incarnation has ended. */
  lost(reason: string): void;
  /** There will be no further connection. */
  ended(error: HandoverError | undefined): void;
}

/** The connection to the sidecar: the greeting, batches, and connecting again. */
export class SidecarLink {
  /** The latest Welcome, which outlives its connection. */
  welcome: Welcome | undefined;
  /** The latest Goodbye. */
  goodbye: Goodbye | undefined;
  /** Welcomed, and not lost since. */
  isOpen: boolean = false;
  hasEnded: boolean = false;
  /** Otherwise the loss of the connection ends the link. */
  reconnects: boolean = true;

  readonly #environment: LinkEnvironment;
  readonly #agenda: Agenda;
  readonly #listener: LinkListener;
  readonly #sidecar: string;
  readonly #startedAt: number;
  readonly #redial = new ActionAlarm(() => this.dial(this.#offering));
  readonly #overdue = new ActionAlarm(() => this.#complain());
  #offering: Offering | undefined;
  #wire: Wire<AppBatch> | undefined;
  #frames: AppFrame[] = [];
  /** What came before the Welcome. Objects started then would outlive a link that ends without having opened. */
  #early: SidecarFrame["body"][] = [];
  #bytes = 0;
  #flushDue = false;
  #retryMs = retryMs.first;
  #trouble = "";

  constructor(environment: LinkEnvironment, agenda: Agenda, listener: LinkListener) {
    this.#environment = environment;
    this.#agenda = agenda;
    this.#listener = listener;
    this.#sidecar = environment.sidecarName ?? "the sidecar";
    this.#startedAt = environment.clock.now();
  }

  get isBackedUp(): boolean {
    return this.#wire?.isBackedUp === true;
  }

  /** Without an offering, the process is a plain caller. */
  dial(offering?: Offering): void {
    this.#offering = offering;
    const { clock } = this.#environment;
    this.#agenda.setAtLatest(this.#overdue, clock.now() + complainAfterMs);
    const wire: Wire<AppBatch> = this.#environment.connect({
      send: ({ frames }) => {
        for (const { body } of frames) if (this.#wire === wire) this.#receive(body);
      },
      close: (reason) => {
        if (this.#wire === wire) this.#retry(reason);
      },
    });
    this.#wire = wire;
    const hello = {
      protocol: appProtocol,
      offering,
      previousIncarnation: this.welcome?.incarnation,
      nowMs: clock.now(),
    };
    wire.send(batchOf([createAppFrame({ body: { case: "hello", value: hello } })]));
  }

  /** With no connection the frame is dropped. */
  send(body: NonNullable<MessageInitShape<typeof AppFrameSchema>["body"]>, bytes: number = 0): void {
    if (this.#wire === undefined) return;
    this.#frames.push(createAppFrame({ body }));
    this.#bytes += bytes + frameOverheadBytes;
    if (this.#bytes >= batchBytes || this.#frames.length >= batchFrames) return this.flush();
    if (this.#flushDue) return;
    this.#flushDue = true;
    this.#environment.clock.defer(this.#flushLater);
  }

  flush(): void {
    if (!this.isOpen || this.#frames.length === 0) return;
    const frames = this.#frames;
    this.#frames = [];
    this.#bytes = 0;
    this.#wire?.send(batchOf(frames));
  }

  /** Hangs up for good. Frames that have not been flushed are dropped. */
  end(reason: string, error?: HandoverError): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.#hangUp(reason);
    this.#listener.ended(error);
  }

  unavailable(): HandoverError {
    return new HandoverError(
      "SidecarUnavailable",
      `${this.#sidecar} is unavailable: ${this.#trouble || "it has not answered"}`,
    );
  }

  readonly #flushLater = (): void => {
    this.#flushDue = false;
    this.flush();
  };

  #receive(body: SidecarFrame["body"]): void {
    if (body.case === "goodbye") return this.#goodbye(body.value);
    if (body.case !== "welcome") return this.isOpen ? this.#listener.received(body) : void this.#early.push(body);
    this.welcome = body.value;
    this.isOpen = true;
    this.#retryMs = retryMs.first;
    this.#trouble = "";
    this.#agenda.clear(this.#overdue);
    this.#listener.opened(body.value);
    for (const early of this.#early.splice(0)) if (this.isOpen) this.#listener.received(early);
    this.flush();
  }

  #goodbye(goodbye: Goodbye): void {
    const { failure, stopped, final, exits } = (this.goodbye = goodbye);
    if (exits && this.#environment.endsWithSidecar === true) return this.end("the sidecar is exiting");
    if (stopped) return this.end("the host has stopped");
    const error = failure && fromFailure(failure);
    const reason = error?.message ?? "it said goodbye";
    if (final) this.end(reason, error ?? this.unavailable());
    else this.#retry(reason, error);
  }

  #retry(reason: string, error?: HandoverError): void {
    const { clock, waitMs = Infinity } = this.#environment;
    this.#trouble = reason;
    this.#hangUp(reason);
    if (!this.reconnects) this.end(reason);
    if (this.hasEnded) return;
    if (this.welcome === undefined && clock.now() - this.#startedAt >= waitMs) {
      return this.end(reason, error ?? this.unavailable());
    }
    this.#agenda.set(this.#redial, clock.now() + this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, retryMs.longest);
  }

  #hangUp(reason: string): void {
    const wasOpen = this.isOpen;
    this.#wire?.close(reason);
    this.#wire = undefined;
    this.#frames = [];
    this.#early = [];
    this.#bytes = 0;
    this.isOpen = false;
    if (wasOpen) this.#listener.lost(reason);
  }

  /** A sidecar that is connected and silent is usually waiting for its store. A host waits with it. */
  #complain(): void {
    const { clock, log, waitMs = Infinity } = this.#environment;
    const isNewCaller = this.welcome === undefined && !this.#offering?.types.length;
    const error = this.unavailable();
    if (isNewCaller && clock.now() - this.#startedAt >= Math.max(waitMs, defaultTimeoutMs))
      return this.end(error.message, error);
    log.warn({ reason: error.message }, "waiting for the sidecar");
    this.#agenda.set(this.#overdue, clock.now() + 5 * complainAfterMs);
  }
}

function batchOf(frames: AppFrame[]): AppBatch {
  return { $typeName: "handover.app.v1.AppBatch", frames };
}
