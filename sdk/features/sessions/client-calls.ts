import { hash } from "node:crypto";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { fromBase64 } from "../../../common/base64.ts";
import { messageOf } from "../../../common/error.ts";
import { fillFromText } from "../../../proto/handover/client/v1/bytes.ts";
import type { CallCode, CallFrame } from "../../../proto/handover/client/v1/client.ts";
import { logThrown } from "../../core/hooks.ts";
import type { TurnSelf } from "../../core/object.ts";
import { andThen, isPromise } from "../../core/turn.ts";
import { Refusal } from "../../refuse.ts";
import { accessOf } from "./access.ts";
import { failText, frameText } from "./events.ts";
import type { Kept } from "./formats.ts";

const messageChars = 1_024;

/** What a client's call uses of the stream that it came on. */
export interface CallStream {
  readonly kept: Kept;
  /** The stream is its Actor's session, and not one that has ended or a room's. */
  readonly isSession: boolean;
  /** Without `text`, the call has succeeded and wants no reply. */
  answer(call: number, text: string | undefined): void;
}

export function callNumberOf(frame: string): number {
  return (JSON.parse(frame) as CallFrame)[1];
}

/** The reply is a frame of the stream, so it keeps its place among the pushes and survives a resume. */
export function runClientCall(self: TurnSelf, outlet: CallStream, frame: string): unknown {
  const { object: actor } = self;
  const parsed = JSON.parse(frame) as CallFrame;
  const [, call, kind, name] = parsed;
  if (!outlet.isSession || call !== outlet.kept.handled + 1) return undefined;
  outlet.kept.handled = outlet.kept.running = call;
  // The stream's secret is as good as a login, and the id may end up in a log.
  self.turn.messageId = () => `${hash("sha256", outlet.kept.secret, "base64url").slice(0, 20)}#${call}`;

  const fail = (code: CallCode, message: string): void =>
    outlet.answer(call, failText(call, code, message.slice(0, messageChars)));
  const gate = accessOf(actor.blueprint)?.gates.get(name);
  const handler = actor.blueprint.handlers.get(name);
  // A closed handler looks just like one that does not exist.
  if (gate === undefined || handler === undefined) {
    return fail("UnknownHandler", `no handler ${JSON.stringify(name)} is open to clients`);
  }
  try {
    fillFromText(parsed, fromBase64);
  } catch (caught) {
    // A gateway of 0.1.0 passes on a list of bytes unread.
    return fail("InvalidArgument", messageOf(caught));
  }
  const input = parsed[4];
  self.turn.handler = name;
  const reply = (value: unknown): void => {
    try {
      outlet.answer(call, kind === "request" ? frameText(`"reply",${call}`, value, "the reply") : undefined);
    } catch (caught) {
      actor.services.vitals.countError(actor.queue, self.turn.tally, caught);
      throw caught;
    }
  };
  const thrown = (caught: unknown): void => {
    if (caught instanceof Refusal) return fail("Refused", caught.message);
    logThrown(actor, name, caught);
    fail("HandlerFailed", "the server could not complete the call");
  };
  try {
    const running = andThen(
      gate === true ? { value: undefined } : self.turn.limit(gate["~standard"].validate(input)),
      (result) => {
        const checked = result as StandardSchemaV1.Result<unknown>;
        if (checked.issues) return fail("InvalidArgument", checked.issues.slice(0, 5).map(describe).join("; "));
        return andThen(handler(self, checked.value), reply);
      },
    );
    return isPromise(running) ? Promise.resolve(running).catch(thrown) : undefined;
  } catch (caught) {
    return thrown(caught);
  }
}

function describe({ path = [], message }: StandardSchemaV1.Issue): string {
  const keys = path.map((step) => String(typeof step === "object" ? step.key : step));
  return `${["input", ...keys].join(".")}: ${message}`;
}
