import type { HostOptions } from "../api/host.ts";

// `handover check` runs an app only to learn what it would serve.

type Receiver = (options: HostOptions) => void;

/** The same in every copy of the SDK, so it also reaches one that is bundled into the app. */
const mark = Symbol.for("handover.diversion");

/** From now on `serve` gives its options to `receiver`, and never resolves. */
export function divertServe(receiver: Receiver): void {
  Reflect.set(globalThis, mark, receiver);
}

export function serveDiversion(): Receiver | undefined {
  return Reflect.get(globalThis, mark) as Receiver | undefined;
}
