import { inspect } from "node:util";
import { type ErrorCode, failure, type Failure, HandoverError, messageOf, toFailure } from "../../common/error.ts";
import type { Run } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Refusal } from "../refuse.ts";
import { startByMessage } from "./lifecycle.ts";
import type { LiveObject } from "./live-object.ts";
import { decodePayload, encodePayload, noBytes } from "./payload.ts";
import type { TurnSelf } from "./self.ts";
import { systemHandler } from "./system-handlers.ts";
import type { TraceCarrier } from "./tracing.ts";
import { andThen, logThrown, type Turn, type Work } from "./turn.ts";

/** The SDK's own answer to a message. It reaches the caller with its code, unlike what a handler throws. */
export class Verdict extends HandoverError {}

export function verdict(code: ErrorCode, object: LiveObject, what: string): Verdict {
  return new Verdict(code, `${JSON.stringify(object.key)} ${what}`);
}

/** For the failure of a step that is the SDK's own. */
export function asVerdict(caught: unknown): Verdict {
  return new Verdict(caught instanceof HandoverError ? caught.code : "Internal", messageOf(caught));
}

export function decodeFor(object: LiveObject, bytes: Uint8Array): unknown {
  try {
    return decodePayload(object.blueprint.codec, bytes);
  } catch (caught) {
    throw asVerdict(caught);
  }
}

/** One Run, and its Done. */
export class Message implements Work {
  readonly object: LiveObject;
  readonly name: string;
  readonly #run: Run;

  constructor(object: LiveObject, run: Run) {
    this.object = object;
    this.name = run.handler;
    this.#run = run;
  }

  get carrier(): TraceCarrier {
    return this.#run;
  }

  perform(self: TurnSelf): unknown {
    const { object, name } = this;
    if (this.#run.first) object.unit.awaitsFirst = false;
    const handler = object.blueprint.handlers.get(name);
    if (handler === undefined) {
      const system = systemHandler(name);
      if (system === undefined) throw verdict("UnknownHandler", object, `has no handler ${JSON.stringify(name)}`);
      return system(self, this.#run.payload);
    }
    const payload = decodeFor(object, this.#run.payload);
    return object.blank ? andThen(startByMessage(self), () => handler(self, payload)) : handler(self, payload);
  }

  finish(turn: Turn): void {
    const { object } = this;
    if (object.gone) return;
    const { runtime } = object;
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
    runtime.link.send({ case: "done", value }, payload.length);
    if (turn.retires) runtime.residents.forget(object);
    // The store keeps a first message until the next checkpoint, and a start that failed would never take one.
    else if (this.#run.first && object.blank) runtime.checkpoints.noteBlank(object);
    else if (this.#run.first) runtime.checkpoints.take(turn.unit);
  }

  #failureOf(caught: unknown): Failure {
    const { object, name } = this;
    if (caught instanceof Verdict || caught instanceof Refusal) {
      if (caught instanceof Verdict && !this.#run.wantsReply && !name.startsWith("$")) {
        object.runtime.log.warn({ key: object.key, handler: name, err: caught }, "an accepted message could not run");
      }
      return toFailure(caught);
    }
    if (!this.#run.wantsReply) logThrown(object, name, caught);
    else
      object.runtime.log.warn(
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
