import { failure, type Failure, HandoverError, toFailure } from "../../common/error.ts";
import { sendId } from "../../common/key.ts";
import { createDone } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { Done, Run } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createFailure } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Held } from "../link/held.ts";
import { encodePayload, noBytes } from "../link/payload.ts";
import { Refusal } from "../refuse.ts";
import { saveSoon } from "./checkpoints.ts";
import { admit, lastRunOf, legacyOf, lettersOf, setLastRun } from "./delivery.ts";
import { features, systemHandlers } from "./feature.ts";
import { logThrown } from "./hooks.ts";
import { startByMessage } from "./lifecycle.ts";
import type { ObjectTable } from "./object-table.ts";
import type { LiveObject, ObjectTurn, ObjectWork, TurnSelf } from "./object.ts";
import { andThen, type TraceCarrier } from "./turn.ts";
import { decodeFor, sdkFailure } from "./sdk-failure.ts";
import { SdkFailure, textOfThrown } from "./thrown.ts";

/** A Done on its way through the gate. */
class Answer implements Held {
  readonly #object: LiveObject;
  readonly #done: Done;

  constructor(object: LiveObject, done: Done) {
    this.#object = object;
    this.#done = done;
  }

  get done(): Done | undefined {
    return this.#done.retire ? undefined : this.#done;
  }

  release(): void {
    const done = this.#done;
    const value = done.retire ? { ...done, letters: lettersOf(this.#object) } : done;
    this.#object.uplink.link.send({ case: "done", value }, done.payload.length);
  }

  giveUp(error: HandoverError): boolean {
    this.undo(error);
    return true;
  }

  undo(error: HandoverError): void {
    if (!this.#done.retire)
      Object.assign(this.#done, {
        payload: noBytes,
        failure: createFailure({ ...toFailure(error), mayHaveRun: true }),
      });
  }
}

/** One Run, and its Done. */
export class Message implements ObjectWork {
  readonly object: LiveObject;
  readonly name: string;
  readonly #run: Run;
  readonly #table: Pick<ObjectTable, "retire">;
  #wasDropped = false;
  #capturesAtStart = 0;
  /** The number of the sender's last send that had run before this one. */
  #numberBefore = 0;

  constructor(object: LiveObject, run: Run, table: Pick<ObjectTable, "retire">) {
    this.object = object;
    this.name = run.handler;
    this.#run = run;
    this.#table = table;
  }

  get carrier(): TraceCarrier {
    return this.#run;
  }

  get sendId(): string | undefined {
    return this.#run.sequence > 0 ? sendId(this.#run) : undefined;
  }

  get repeatsAfterMove(): boolean {
    return this.#wasDropped || features.some(({ repeatedAfterMove }) => repeatedAfterMove?.includes(this.name));
  }

  /** A numbered send gets a reply too, but only as a receipt. */
  get #isRequest(): boolean {
    return this.#run.wantsReply && this.#run.sequence === 0;
  }

  perform(self: TurnSelf): unknown {
    const { object, name } = this;
    if (this.#run.first) object.queue.awaitsFirst = false;
    const { sender } = this.#run;
    this.#capturesAtStart = object.queue.captures;
    this.#numberBefore = lastRunOf(object, sender);
    // `admit` may throw.
    this.#wasDropped = true;
    if (sender !== "" && !admit(object, this.#run)) return undefined;
    this.#wasDropped = false;
    self.turn.messageId = this.sendId;
    const handler = object.blueprint.handlers.get(name);
    if (handler === undefined) {
      const system = systemHandlers.get(name);
      if (system === undefined) throw sdkFailure("UnknownHandler", object, `has no handler ${JSON.stringify(name)}`);
      return system(self, this.#run.payload);
    }
    const payload = decodeFor(object, this.#run.payload);
    self.turn.handler = name;
    if (!object.blank) return handler(self, payload);
    const starting = startByMessage(self, () => this.#saveStart(self.turn));
    return andThen(starting, () => handler(self, payload));
  }

  finish(turn: ObjectTurn): void {
    const { object } = this;
    if (object.gone) return;
    const { gate } = object.services;
    let payload: Uint8Array = noBytes;
    let failed = this.#putOff(turn) ?? (turn.failed ? this.#failureOf(turn) : undefined);
    // A repeat has to fail in the same way, since its sender may not have heard of this failure.
    if (turn.error instanceof SdkFailure && this.#run.sequence > 0 && !this.#wasDropped)
      setLastRun(object, this.#run.sender, this.#numberBefore);
    if (failed === undefined && this.#isRequest) {
      try {
        payload = encodePayload(object.blueprint.codec, turn.value, "reply");
      } catch (caught) {
        failed = { ...toFailure(caught), mayHaveRun: true };
        object.services.vitals.countError(object.queue, turn.tally, caught);
      }
    }
    const legacy = turn.retires ? legacyOf(object) : undefined;
    const answer = new Answer(
      object,
      createDone({ slot: object.slot, payload, failure: failed, retire: turn.retires, legacy }),
    );
    // The store keeps a first message until the next checkpoint, and a start that failed would never take one.
    if (this.#run.first && !turn.retires) {
      if (object.blank) gate.noteBlank(object);
      else saveSoon(object);
    }
    // The sidecar answers a destruction itself, once the store has it.
    if (turn.retires) this.#table.retire(object);
    if (this.#run.wantsReply && !turn.retires) gate.hold(object.queue, answer);
    else gate.follow(object.queue, answer);
  }

  /** The handler has yet to run, so the image must not count this message as begun, or a crash would lose it. */
  #saveStart(turn: ObjectTurn): Promise<void> {
    const { object } = this;
    const { sender, sequence } = this.#run;
    const mark = (handler: string | undefined, lastRun: number): void => {
      turn.handler = handler;
      if (sequence > 0) setLastRun(object, sender, lastRun);
    };
    mark(undefined, this.#numberBefore);
    const saved = object.services.gate.save(object);
    mark(this.name, sequence);
    return saved;
  }

  /** A send that its host's end has cut short is not at fault. As after a crash, it is undone and its sender repeats it. */
  #putOff(turn: ObjectTurn): Failure | undefined {
    const { object } = this;
    const { queue } = object;
    if (!turn.isCutShort || turn.retires || this.#run.sequence === 0 || this.#run.first) return undefined;
    if (queue.captures > this.#capturesAtStart || queue.uncapturedTurns > 1) return undefined;
    const error = new HandoverError("Closed", `the host of ${JSON.stringify(object.key)} is stopping`);
    if (!object.services.gate.undoTurn(queue, error)) return undefined;
    setLastRun(object, this.#run.sender, this.#numberBefore);
    return toFailure(error);
  }

  #failureOf({ error: caught, tally }: ObjectTurn): Failure {
    const { object, name } = this;
    if (caught instanceof SdkFailure || caught instanceof Refusal) {
      if (caught instanceof SdkFailure && !this.#isRequest && !name.startsWith("$") && caught.code !== "OutOfOrder") {
        object.uplink.log.warn({ key: object.key, handler: name, err: caught }, "an accepted message could not run");
      }
      return toFailure(caught);
    }
    if (!this.#isRequest) logThrown(object, name, caught);
    else
      object.uplink.log.warn(
        { key: object.key, handler: name, err: caught },
        "a handler threw, and its caller was told",
      );
    // The tally names the app's code that ran last, which may be a hook that came before the message's handler.
    const culprit = `${tally?.handler ?? name} of ${JSON.stringify(object.key)}`;
    // The code of a call that the handler made says nothing about this one, which did run.
    return failure("HandlerFailed", `${culprit} threw: ${textOfThrown(caught)}`, true);
  }
}
