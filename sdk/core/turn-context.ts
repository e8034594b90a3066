import { AsyncLocalStorage, AsyncResource, createHook } from "node:async_hooks";
import { promiseHooks } from "node:v8";
import type { ObjectWork } from "./object.ts";

// Which object's code is running, also in the callbacks and promises that a turn has left behind.

const origins = new AsyncLocalStorage<ObjectWork>();
/** Made as the SDK is loaded, so that it holds no store of the app's. */
const clean = new AsyncResource("handover");

/** Runs `action` with no store of any AsyncLocalStorage, whoever calls. */
export function inCleanContext<Result>(action: () => Result): Result {
  // `enterWith` would leave its store on the shared resource.
  return clean.runInAsyncScope(() => new AsyncResource("handover").runInAsyncScope(action));
}

/** Runs `action` in a clean context, and all that it starts counts as part of `work`. */
export function inContextOf(work: ObjectWork, action: () => void): void {
  inCleanContext(() => {
    origins.enterWith(work);
    action();
  });
}

/** The work from which the running code stems, or from which `promise` does. */
export function originOf(promise?: Promise<unknown>): ObjectWork | undefined {
  return (promise && Tagged.originOf(promise)) ?? origins.getStore();
}

/** A constructor that returns another object gives it its class's private fields. */
// oxlint-disable-next-line typescript/no-extraneous-class
class Adopting {
  constructor(object: object) {
    return object;
  }
}

/** A private field is far cheaper than an entry in a WeakMap, and as invisible. */
class Tagged extends Adopting {
  readonly #origin: ObjectWork;

  constructor(promise: Promise<unknown>, origin: ObjectWork) {
    super(promise);
    this.#origin = origin;
  }

  static tag(promise: Promise<unknown>, origin: ObjectWork): object {
    return new Tagged(promise, origin);
  }

  static originOf(promise: object): ObjectWork | undefined {
    return #origin in promise ? promise.#origin : undefined;
  }
}

/** From now on a promise remembers who made it. A database client rejects its promises in the context of its socket. */
export function tagPromises(): void {
  promiseHooks.onInit((promise) => {
    const origin = origins.getStore();
    if (origin !== undefined) Tagged.tag(promise, origin);
  });
}

export interface CallbackWatcher {
  enter(origin: ObjectWork | undefined): void;
  leave(): void;
}

/** Tells `watcher` of every callback of the process, which slows them all. Returns how to stop. */
export function watchCallbacks(watcher: CallbackWatcher): () => void {
  const hook = createHook({ before: () => watcher.enter(origins.getStore()), after: () => watcher.leave() }).enable();
  return () => void hook.disable();
}
