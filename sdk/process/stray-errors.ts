import { logStray } from "../core/hooks.ts";
import { inCleanContext, originOf, tagPromises } from "../core/turn-context.ts";
import { testify } from "../core/witness.ts";
import { intercept } from "./interception.ts";

/**
 * An uncaught error that stems from a turn is its object's, and the process goes on. Any other that would end the process
 * first calls `handOver`, which returns nothing if there is nothing to wait for. The app's own listeners hear of both.
 */
export function guardAgainstStrayErrors(handOver: () => Promise<void> | undefined): void {
  tagPromises();
  let isExiting = false;

  const tellListeners = intercept("uncaughtException", (emit, error, ...rest) => {
    const origin = originOf();
    if (origin !== undefined) logStray(origin, error);
    if (emit(error, ...rest) || origin !== undefined) return true;
    const handedOver = inCleanContext(handOver);
    if (handedOver === undefined && !isExiting) return false;
    console.error(error);
    isExiting = true;
    // The app's own reaction to `stopped` comes first.
    void handedOver?.then(() => setImmediate(() => process.exit(1)));
    return true;
  });

  intercept("unhandledRejection", (emit, reason, promise) => {
    const origin = originOf(promise as Promise<unknown>);
    if (origin === undefined) return emit(reason, promise);
    logStray(origin, reason);
    // With no listener for rejections, Node would have told those for exceptions.
    if (!emit(reason, promise)) tellListeners(reason, "unhandledRejection");
    return true;
  });

  process.on("exit", () => {
    const origin = originOf();
    if (origin !== undefined && !origin.object.gone) testify(origin.object.uplink, origin, true);
  });
}
