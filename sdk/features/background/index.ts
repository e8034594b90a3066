import { HandoverError, messageOf } from "../../../common/error.ts";
import type { Outcome } from "../../api/self.ts";
import { type Blueprint, TypeOptions } from "../../core/blueprint.ts";
import type { Feature } from "../../core/feature.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { record, type Schema, text } from "../../core/schema.ts";
import { callToSelf } from "../../core/system-calls.ts";
import { decodeFor } from "../../core/sdk-failure.ts";
import { ignore } from "../../link/calls.ts";
import { checkedMs, encodePayload } from "../../link/payload.ts";
import { clearTimer, setTimer, timerHandlers } from "../timers/timers.ts";

// Each piece of work has a timer, named `$` and the handler, which moves with the object. The outcome and the timer's
// tick each cancel the other, so the handler runs exactly once even if the host that did the work is gone.

interface Finished {
  readonly handler: string;
  readonly key: string;
  readonly outcome: Outcome<unknown>;
}

/** An outcome is written as the app sees it, so its names are those of the public API. */
const outcomeSchema: Schema<Outcome<unknown>> = {
  write: (outcome) => outcome,
  read: (written) => written as Outcome<unknown>,
};
const finishedSchema = record<Finished>({
  handler: ["handler", text],
  key: ["key", text],
  outcome: ["outcome", outcomeSchema],
});

export const background: Feature = {
  options: new TypeOptions(
    () => [],
    (_options, _check, blueprint) => addTimeouts(blueprint),
  ),
  self: {
    background(_type: Blueprint, handler: string, work: () => unknown, options?: { timeoutMs?: number }): void {
      start(this, handler, work, options?.timeoutMs);
    },
  },
  handlers: { $finished: finish },
};

function addTimeouts(blueprint: Blueprint): void {
  for (const [name, handler] of blueprint.handlers) {
    timerHandlers
      .of(blueprint)
      .set(`$${name}`, (self) => handler(self, { ok: false, error: "the background work gave no result in time" }));
  }
}

function start(self: TurnSelf, handler: string, work: () => unknown, givenTimeoutMs: number | undefined): void {
  const object = self.live;
  const { uplink, blueprint, services } = object;
  if (!blueprint.handlers.has(handler)) {
    throw new HandoverError("UnknownHandler", `the type "${blueprint.type}" has no handler ${JSON.stringify(handler)}`);
  }
  // `then` ignores what is no function, so a promise would succeed at once with no value, whatever became of it.
  if (typeof work !== "function")
    throw new HandoverError("InvalidArgument", "background work must be a function, as in () => database.insert(row)");
  if (object.gone) return;
  const key = uplink.newId();
  const timeoutMs = checkedMs("timeoutMs", givenTimeoutMs);
  setTimer(object, `$${handler}`, { key, afterMs: timeoutMs });
  let isUndone = false;
  services.gate.hold(object.queue, {
    release: () => isUndone || run(object, { handler, key, timeoutMs }, work),
    undo: () => (isUndone = clearTimer(object, `$${handler}`, key)),
  });
}

function run(object: LiveObject, job: { handler: string; key: string; timeoutMs: number }, work: () => unknown): void {
  const { uplink, blueprint, services } = object;
  const { handler, key, timeoutMs } = job;
  const encode = (outcome: Outcome<unknown>): Uint8Array =>
    encodePayload(blueprint.codec, finishedSchema.write({ handler, key, outcome }, 0), "result");
  services.vitals.working++;
  void Promise.resolve()
    .then(work)
    .finally(() => services.vitals.working--)
    .then((value) => encode({ ok: true, value }))
    .catch((caught: unknown) => encode({ ok: false, error: messageOf(caught) }))
    // The object may have left this host, so the call comes from outside it. It is tried for as long as the timer waits.
    .then((payload) =>
      uplink.calls.start({ ...callToSelf(object, "$finished", payload), origin: 0, timeoutMs }, blueprint.codec),
    )
    // If the outcome cannot be delivered, the timer tells the object.
    .catch(ignore);
}

function finish(self: TurnSelf, payload: Uint8Array): unknown {
  const { handler, key, outcome } = finishedSchema.read(decodeFor(self.object, payload), 0);
  if (!clearTimer(self.object, `$${handler}`, key)) return undefined;
  return self.object.blueprint.handlers.get(handler)?.(self, outcome);
}
