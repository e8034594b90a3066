import type { StandardSchemaV1 } from "@standard-schema/spec";
import { LastCallFormat } from "../../proto/gen/handover/session/v1/session_format.ts";
import type { CallCode, CallFrame } from "../../proto/handover/client/v1/client.ts";
import { Refusal } from "../refuse.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { andThen, isPromise, logThrown } from "../runtime/turn.ts";
import { frameText } from "./events.ts";
import type { Outlet } from "./outlet.ts";
import { ownOutlet } from "./sessions.ts";

const messageChars = 1_024;

/** `$client`. */
export function runLastCall(self: TurnSelf, payload: Uint8Array): unknown {
  const { secret, frame } = LastCallFormat.decode(payload);
  const outlet = self.object.sessions?.outlets.get(secret);
  return outlet && runClientCall(self, outlet, frame);
}

/** The reply is a frame of the stream, so it keeps its place among the pushes and survives a resume. */
export function runClientCall(self: TurnSelf, outlet: Outlet, frame: string): unknown {
  const { object: actor } = self;
  const [, call, kind, name, input] = JSON.parse(frame) as CallFrame;
  if (outlet !== ownOutlet(actor) || call !== outlet.kept.handled + 1) return undefined;
  outlet.kept.handled = call;

  const fail = (code: CallCode, message: string): void =>
    outlet.say("fail", call, code, message.slice(0, messageChars));
  const gate = actor.blueprint.access?.gates.get(name);
  const handler = actor.blueprint.handlers.get(name);
  // A closed handler looks just like one that does not exist.
  if (gate === undefined || handler === undefined) {
    return fail("UnknownHandler", `no handler ${JSON.stringify(name)} is open to clients`);
  }
  const reply = (value: unknown): void => {
    if (kind === "request") outlet.emit(frameText(`"reply",${call}`, value, "the reply"));
  };
  const thrown = (caught: unknown): void => {
    if (caught instanceof Refusal) return fail("Refused", caught.message);
    logThrown(actor, name, caught);
    fail("HandlerFailed", "the server could not complete the call");
  };
  try {
    const running = andThen(gate === true ? { value: undefined } : gate["~standard"].validate(input), (result) => {
      const checked = result as StandardSchemaV1.Result<unknown>;
      if (checked.issues) return fail("InvalidArgument", checked.issues.slice(0, 5).map(describe).join("; "));
      return andThen(handler(self, checked.value), reply);
    });
    return isPromise(running) ? Promise.resolve(running).catch(thrown) : undefined;
  } catch (caught) {
    return thrown(caught);
  }
}

function describe({ path = [], message }: StandardSchemaV1.Issue): string {
  const keys = path.map((step) => String(typeof step === "object" ? step.key : step));
  return `${["input", ...keys].join(".")}: ${message}`;
}
