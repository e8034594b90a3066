import { hash } from "node:crypto";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { fromBase64 } from "../../../common/base64.ts";
import { HandoverError, messageOf } from "../../../common/error.ts";
import { fillFromText } from "../../../proto/handover/client/v1/bytes.ts";
import type { CallCode, CallFrame } from "../../../proto/handover/client/v1/client.ts";
import type { Gate } from "../../api/sessions.ts";
import { markChanged } from "../../core/checkpoints.ts";
import { logThrown } from "../../core/hooks.ts";
import { type LiveObject, TurnSelf } from "../../core/object.ts";
import { andThen, isPromise } from "../../core/turn.ts";
import { Refusal } from "../../refuse.ts";
import { Neighbour } from "../membership/neighbours.ts";
import { isPresent } from "../membership/roster.ts";
import { gateOf } from "./access.ts";
import { failText, frameText, voidText } from "./events.ts";
import type { Kept } from "./formats.ts";

const messageChars = 1_024;

/** What a client's call uses of the stream that it came on. */
export interface CallStream {
  readonly kept: Kept;
  readonly isOpen: boolean;
  readonly member: string;
  /** Without `text`, the call has succeeded and wants no reply. */
  answer(call: number, text: string | undefined): void;
}

/** Each is told when the handler of a client's request has returned, ahead of the reply. */
export const replyObservers: ((object: LiveObject) => void)[] = [];

/** The calls that the SDK itself answers on every Actor. Each checks its own input. */
export const builtInCalls: Map<string, (self: TurnSelf, input: unknown, call: number) => unknown> = new Map();

/** What a built-in call returns if it answers in a later turn. */
export const answersLater: unique symbol = Symbol();

/** A failure that the client is told as it is. */
export class CallFailure extends Error {
  readonly code: CallCode;

  constructor(code: CallCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function callNumberOf(frame: string): number {
  return (JSON.parse(frame) as CallFrame)[1];
}

/** The reply is a frame of the stream, so it keeps its place among the pushes and survives a resume. */
export function runClientCall(self: TurnSelf, outlet: CallStream, frame: string): unknown {
  const parsed = JSON.parse(frame) as CallFrame;
  const [, call, kind, called] = parsed;
  if (!outlet.isOpen || call !== outlet.kept.handled + 1) return undefined;
  outlet.kept.handled = outlet.kept.running = call;
  // The stream's secret is as good as a login, and the id may end up in a log.
  self.turn.messageId = () => `${hash("sha256", outlet.kept.secret, "base64url").slice(0, 20)}#${call}`;

  const fail = (code: CallCode, message: string): void =>
    outlet.answer(call, failText(call, code, message.slice(0, messageChars)));
  const [object, name] = targetOf(self.object, outlet.member, called);
  // Input that was on its way as its Actor left is nobody's fault.
  if (object === undefined)
    return kind === "send" ? outlet.answer(call, undefined) : fail("Left", "the Actor is not in that room");
  const gate = gateOf(object.blueprint, name);
  const handler = gate && object.blueprint.handlers.get(name);
  const builtIn = object.blueprint.kind === "actor" ? builtInCalls.get(name) : undefined;
  // A closed handler looks just like one that does not exist.
  if (handler === undefined && builtIn === undefined) {
    return fail("UnknownHandler", `no handler ${JSON.stringify(name)} is open to clients`);
  }
  try {
    fillFromText(parsed, fromBase64);
  } catch (caught) {
    // A gateway of 0.1.0 passes on a list of bytes unread.
    return fail("InvalidArgument", messageOf(caught));
  }
  const input = parsed[4];
  const callee = object === self.object ? self : new TurnSelf(self.turn, object);
  self.turn.handler = name;
  if (object.blueprint.takesMembers) self.turn.caller = outlet.member;
  markChanged(object);
  const reply = (value: unknown): void => {
    // Until this frame is confirmed the gateway keeps the call, so a crash cannot lose both the call and its answer.
    if (value === answersLater) return outlet.answer(call, voidText);
    if (kind === "request") for (const observer of replyObservers) observer(object);
    try {
      outlet.answer(call, kind === "request" ? frameText(`"reply",${call}`, value, "the reply") : undefined);
    } catch (caught) {
      object.services.vitals.countError(object.queue, self.turn.tally, caught);
      throw caught;
    }
  };
  const thrown = (caught: unknown): void => {
    if (caught instanceof Refusal) return fail("Refused", caught.message);
    if (caught instanceof CallFailure) return fail(caught.code, caught.message);
    logThrown(object, name, caught);
    fail("HandlerFailed", "the server could not complete the call");
  };
  try {
    const running = builtIn
      ? andThen(builtIn(self, input, call), reply)
      : validated(self, gate!, input, "input", (value) => andThen(handler!(callee, value), reply));
    return isPromise(running) ? Promise.resolve(running).catch(thrown) : undefined;
  } catch (caught) {
    return thrown(caught);
  }
}

/** A call to a room is named `TYPE/ID/handler`, so that it cannot reach the next room. It has no object then. */
function targetOf(object: LiveObject, member: string, called: string): [LiveObject | undefined, name: string] {
  if (!called.includes("/") || (object.key === member && gateOf(object.blueprint, called))) return [object, called];
  const { root } = object.queue;
  const isInRoom = called.startsWith(root.key) && called[root.key.length] === "/" && isPresent(root, member);
  return [isInRoom ? root : undefined, called.slice(root.key.length + 1)];
}

/** `self.caller`. */
export function callerOf(self: TurnSelf): Neighbour {
  const { caller } = self.turn;
  if (caller !== undefined && self.live.blueprint.takesMembers) return new Neighbour(self, caller, false);
  throw new HandoverError("WrongType", "`self.caller` is only for a room's handler that a member's client has called");
}

/** Passes what the gate makes of the input to `next`. Fails with a CallFailure that calls the input `name`. */
export function validated(
  self: TurnSelf,
  gate: Gate,
  input: unknown,
  name: string,
  next: (value: unknown) => unknown,
): unknown {
  if (gate === true) return next(undefined);
  return andThen(self.turn.limit(gate["~standard"].validate(input)), (result) => {
    const checked = result as StandardSchemaV1.Result<unknown>;
    if (checked.issues === undefined) return next(checked.value);
    const causes = checked.issues.slice(0, 5).map((issue) => describe(issue, name));
    throw new CallFailure("InvalidArgument", causes.join("; "));
  });
}

function describe({ path = [], message }: StandardSchemaV1.Issue, name: string): string {
  const keys = path.map((step) => String(typeof step === "object" ? step.key : step));
  return `${[name, ...keys].join(".")}: ${message}`;
}
