import { HandoverError, messageOf } from "../../common/error.ts";
import type { Outcome } from "../api/self.ts";
import type { Blueprint, Callback } from "./blueprint.ts";
import { ignore } from "./calls.ts";
import { decodeFor } from "./message.ts";
import { checkedMs, encodePayload } from "./payload.ts";
import type { TurnSelf } from "./self.ts";
import { clearTimer, setTimer } from "./timers.ts";

// Each piece of work has a timer, named `$` and the handler, which moves with the object. The outcome and the timer's
// tick each cancel the other, so the handler runs exactly once even if the host that did the work is gone.

interface Finished {
  readonly handler: string;
  readonly key: string;
  readonly outcome: Outcome<unknown>;
}

export function startBackground(
  self: TurnSelf,
  handler: string,
  work: () => unknown,
  timeoutMs: number | undefined,
): void {
  const object = self.live;
  const { runtime, blueprint } = object;
  if (!blueprint.handlers.has(handler)) {
    throw new HandoverError("UnknownHandler", `the type "${blueprint.type}" has no handler ${JSON.stringify(handler)}`);
  }
  // `then` ignores what is no function, so a promise would succeed at once with no value, whatever became of it.
  if (typeof work !== "function")
    throw new HandoverError("InvalidArgument", "background work must be a function, as in () => database.insert(row)");
  if (object.gone) return;
  const key = runtime.newId();
  setTimer(object, `$${handler}`, { key, afterMs: checkedMs("timeoutMs", timeoutMs) });

  const encode = (outcome: Outcome<unknown>): Uint8Array =>
    encodePayload(blueprint.codec, { handler, key, outcome } satisfies Finished, "result");
  runtime.working++;
  void Promise.resolve()
    .then(work)
    .finally(() => runtime.working--)
    .then((value) => encode({ ok: true, value }))
    .catch((caught: unknown) => encode({ ok: false, error: messageOf(caught) }))
    .then((payload) => {
      const call = object.systemCall(object.key, blueprint.kind === "spot", "$finished", payload);
      call.generation = object.generation;
      call.origin = 0;
      return runtime.calls.start(call, blueprint.codec);
    })
    // If it cannot be delivered, the timer tells the object.
    .catch(ignore);
}

export function finishBackground(self: TurnSelf, payload: Uint8Array): unknown {
  const { handler, key, outcome } = decodeFor(self.object, payload) as Finished;
  if (!clearTimer(self.object, `$${handler}`, key)) return undefined;
  return self.object.blueprint.handlers.get(handler)?.(self, outcome);
}

/** What runs when the timer of this name finds that no outcome has come. */
export function backgroundTimeout(blueprint: Blueprint, timer: string): Callback | undefined {
  const handler = timer.startsWith("$") ? blueprint.handlers.get(timer.slice(1)) : undefined;
  const outcome: Outcome<never> = { ok: false, error: "the background work gave no result in time" };
  return handler && ((self) => handler(self, outcome));
}
