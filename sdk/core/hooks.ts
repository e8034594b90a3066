import type { LiveObject, ObjectWork, TurnSelf } from "./object.ts";
import { isPromise } from "./turn.ts";

export function logThrown(object: LiveObject, name: string, caught: unknown): void {
  if (!object.gone) object.uplink.log.error({ key: object.key, handler: name, err: caught }, "a handler threw");
}

/** An error that nothing caught stems from this work, perhaps long after its turn. It costs nobody else anything. */
export function logStray({ object, name }: ObjectWork, caught: unknown): void {
  const { vitals } = object.services;
  vitals.strayErrors++;
  // A client's call and the SDK's own messages do not have the name of the app's code that they ran.
  vitals.countError(object.queue, vitals.tallyOf(object.blueprint, name) ?? object.queue.lastTally, caught);
  object.uplink.log.error(
    { key: object.key, handler: name, err: caught },
    "a turn has left an error that nothing caught",
  );
}

/** Runs something of the app's whose failure must not stop what follows it. Its value is dropped. */
export function guarded(self: TurnSelf, name: string, action: () => unknown): unknown {
  const report = (caught: unknown): void => logThrown(self.object, name, caught);
  try {
    const result = action();
    return isPromise(result) ? Promise.resolve(result).then(() => {}, report) : undefined;
  } catch (caught) {
    return report(caught);
  }
}

export function runHook(self: TurnSelf, name: `on${string}`, first?: unknown, second?: unknown): unknown {
  const hook = self.object.blueprint.hooks[name];
  return hook && guarded(self, name, () => hook(self, first, second));
}

/** Gives `perform` a turn before the next message or tick. From outside a turn, follow it with `queue.pump()`. */
export function addChore(object: LiveObject, name: string, perform: (self: TurnSelf) => unknown): void {
  object.queue.addChore({ object, name, perform, repeatsAfterMove: true });
}
