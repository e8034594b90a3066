import { inspect } from "node:util";
import { failure, type Failure, HandoverError, toFailure } from "../../common/error.ts";
import type { Run } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { encodePayload, noBytes } from "../link/payload.ts";
import { Refusal } from "../refuse.ts";
import { features, systemHandlers } from "./feature.ts";
import { logThrown } from "./hooks.ts";
import { startByMessage } from "./lifecycle.ts";
import type { ObjectTable } from "./object-table.ts";
import type { LiveObject, ObjectTurn, ObjectWork, TurnSelf } from "./object.ts";
import { andThen, type TraceCarrier } from "./turn.ts";
import { decodeFor, SdkFailure, sdkFailure } from "./sdk-failure.ts";

/** One Run, and its Done. */
export class Message implements ObjectWork {
  readonly object: LiveObject;
  readonly name: string;
  readonly #run: Run;
  readonly #table: Pick<ObjectTable, "forget">;

  constructor(object: LiveObject, run: Run, table: Pick<ObjectTable, "forget">) {
    this.object = object;
    this.name = run.handler;
    this.#run = run;
    this.#table = table;
  }

  get carrier(): TraceCarrier {
    return this.#run;
  }

  get repeatsAfterMove(): boolean {
    return features.some(({ repeatedAfterMove }) => repeatedAfterMove?.includes(this.name));
  }

  perform(self: TurnSelf): unknown {
    const { object, name } = this;
    if (this.#run.first) object.queue.awaitsFirst = false;
    const handler = object.blueprint.handlers.get(name);
    if (handler === undefined) {
      const system = systemHandlers.get(name);
      if (system === undefined) throw sdkFailure("UnknownHandler", object, `has no handler ${JSON.stringify(name)}`);
      return system(self, this.#run.payload);
    }
    const payload = decodeFor(object, this.#run.payload);
    return object.blank ? andThen(startByMessage(self), () => handler(self, payload)) : handler(self, payload);
  }

  finish(turn: ObjectTurn): void {
    const { object } = this;
    if (object.gone) return;
    const { uplink, saver } = object.services;
    let payload: Uint8Array = noBytes;
    let failed = turn.failed ? this.#failureOf(turn.error) : undefined;
    if (failed === undefined && this.#run.wantsReply) {
      try {
        payload = encodePayload(object.blueprint.codec, turn.value, "reply");
      } catch (caught) {
        failed = { ...toFailure(caught), mayHaveRun: true };
      }
    }
    const value = { slot: object.slot, payload, failure: failed, retire: turn.retires };
    uplink.link.send({ case: "done", value }, payload.length);
    if (turn.retires) this.#table.forget(object);
    // The store keeps a first message until the next checkpoint, and a start that failed would never take one.
    else if (this.#run.first && object.blank) saver.noteBlank(object);
    else if (this.#run.first) saver.take(object.queue);
  }

  #failureOf(caught: unknown): Failure {
    const { object, name } = this;
    if (caught instanceof SdkFailure || caught instanceof Refusal) {
      if (caught instanceof SdkFailure && !this.#run.wantsReply && !name.startsWith("$")) {
        object.uplink.log.warn({ key: object.key, handler: name, err: caught }, "an accepted message could not run");
      }
      return toFailure(caught);
    }
    if (!this.#run.wantsReply) logThrown(object, name, caught);
    else
      object.uplink.log.warn(
        { key: object.key, handler: name, err: caught },
        "a handler threw, and its caller was told",
      );
    // The code of a call that the handler made says nothing about this one, which did run.
    return failure("HandlerFailed", textOf(caught), true);
  }
}

/** Anything can be thrown, also what `String` refuses. */
function textOf(caught: unknown): string {
  if (caught instanceof HandoverError) return `${caught.code}: ${caught.message}`;
  const said = caught instanceof Error ? caught.message : caught;
  return typeof said === "string" ? said : inspect(said);
}
