import { HandoverError, type Log } from "../sdk/index.ts";
import type { Scene } from "./scene.ts";
import type { Process } from "./timeline.ts";
import { badVersion, brief, type Pod } from "./world.ts";

/** What a game puts in an error that it means to cause. */
export const onPurpose = "onPurpose";
export const longTurnMs = 100;

/** A process's log. It goes into the trace, and is held to the truth. */
export function logOf(world: Scene, pod: Pod, { name }: Process): Log {
  const write = (fields: object, message: string): void =>
    world.trace(() => `${name} logs: ${message} ${brief(fields)}`);
  const warn = (fields: Record<string, unknown>, message: string): void => {
    const { oracle } = world;
    const { err, elapsedMs } = fields;
    write(fields, message);
    if (message.includes("could not be handled"))
      oracle.fail("settling", err instanceof Error ? String(err.stack) : message);
    if (message === "a send cannot be delivered" && fields["code"] === "NotFound")
      oracle.loggedAsMissing.add(String(fields["key"]));
    // A unit whose turns share a capture starts again from the store if one of them has spoilt its state.
    if (message === "a unit is given up" && String(fields["reason"]).includes(`state.${onPurpose}`))
      oracle.restarted.add(String(fields["key"]));
    if (message.includes("a long turn")) {
      oracle.count("warnings of a long turn");
      if (Number(elapsedMs) < longTurnMs) oracle.fail(11, `a turn of ${String(elapsedMs)} ms was called long`);
    }
    if (String(fields["cause"]).startsWith("the app has not answered")) {
      oracle.count("hung apps given up");
      // A pod that is being deleted cannot wait for its app.
      if (!pod.isHarmed && !pod.isLeaving) oracle.fail(9, `${name} gave up an app that was only busy`);
      pod.isHarmed = true;
      world.delays.explain({ kind: "crash" }, 0);
    }
    // State that cannot be encoded is neither saved nor moved, so a host that has to stop gives it up.
    if (message.includes("cannot be parked") && brief(fields).includes(onPurpose)) {
      pod.isHarmed = true;
      world.delays.explain({ kind: "crash" }, 0);
    }
  };
  const error = (fields: Record<string, unknown>, message: string): void => {
    warn(fields, message);
    const logged = `${name} logged the error "${message}" ${brief(fields)}`;
    // Verdicts have checks of their own.
    if (logged.includes(onPurpose) || message.startsWith("this host's release")) return;
    // The bad release has turns that never end.
    if (pod.version === badVersion && message === "a turn has timed out") return;
    const { err } = fields;
    if (err instanceof Error && !(err instanceof HandoverError)) world.oracle.fail("settling", logged);
    else if (!world.delays.hasSeen(0, "fault", "crash")) world.oracle.fail(11, `${logged}, and nothing was wrong`);
  };
  return { debug: write, info: write, warn, error };
}
