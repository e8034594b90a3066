import { AsyncResource } from "node:async_hooks";
import { HandoverError } from "../../../common/error.ts";
import { type Blueprint, TypeOptions } from "../../core/blueprint.ts";
import type { Feature } from "../../core/feature.ts";
import type { Services, TurnSelf } from "../../core/object.ts";
import { decodeFor } from "../../core/sdk-failure.ts";
import { checkedMs } from "../../link/payload.ts";
import { clearTimer, setTimer, timerHandlers } from "../timers/timers.ts";
import { finishedSchema } from "./formats.ts";
import { Workshop } from "./workshop.ts";

// Each piece of work has a timer, named `$` and the handler, which moves with the object. The outcome and the timer's
// tick each cancel the other, so the handler runs exactly once even if the host that did the work is gone.

const workshops = new WeakMap<Services, Workshop>();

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
  install({ services }) {
    const workshop = new Workshop(services);
    workshops.set(services, workshop);
    return { linkLost: () => workshop.linkLost() };
  },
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
  // The work starts once the state is confirmed, and has to find the async context of this call.
  const begin = AsyncResource.bind(() => void workshops.get(services)!.run(object, { handler, key, timeoutMs }, work));
  services.gate.hold(object.queue, {
    release: () => isUndone || begin(),
    undo: () => (isUndone = clearTimer(object, `$${handler}`, key)),
  });
}

function finish(self: TurnSelf, payload: Uint8Array): unknown {
  const { handler, key, outcome } = finishedSchema.read(decodeFor(self.object, payload), 0);
  if (!clearTimer(self.object, `$${handler}`, key)) return undefined;
  return self.object.blueprint.handlers.get(handler)?.(self, outcome);
}
