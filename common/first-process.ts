import { constants } from "node:os";

/** How a shell reports a process that SIGTERM has ended. */
export const terminatedStatus: number = 128 + constants.signals.SIGTERM;

/** Each copy of the SDK in a process has its own listener, and none of them is the app's. */
const mark = Symbol.for("handover.endsUnlessHandled");

/** The app has a listener of its own. */
export function isSigtermHandled(): boolean {
  return process.listeners("SIGTERM").some((listener) => !(mark in listener));
}

const endUnlessHandled = Object.assign(
  (): void => {
    if (!isSigtermHandled()) process.exit(terminatedStatus);
  },
  { [mark]: true },
);

/** A container's first process gets only the signals that it has a listener for. This gives SIGTERM its usual effect. */
export function obeySigtermAsFirstProcess(): void {
  // It goes first, or a listener that runs only once would be gone by the time that it looks.
  if (process.pid === 1) process.off("SIGTERM", endUnlessHandled).prependListener("SIGTERM", endUnlessHandled);
}
