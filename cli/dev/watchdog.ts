// A thread in the app's process, which goes on while the app's own stands still.
import { Session } from "node:inspector/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { isDependency, report, type Stall } from "./reports.ts";

const stepMs = 100;
/** Steps are counted, and not the time, so that a machine that has slept finds no stall. */
const stepsToProbe = 10;
const probeMs = 500;
const beats = workerData as Int32Array;

/** Node lets the inspector in between two instructions, even those of an endless loop. */
async function probe(): Promise<Omit<Stall, "forMs">> {
  const session = new Session();
  let cause: Stall["cause"] = "busy";
  let at: string | undefined;
  session.connectToMainThread();
  // A new session is told at once if the thread is paused, whichever debugger has paused it.
  session.on("Debugger.paused", () => (cause = "breakpoint"));
  const ask = async (): Promise<void> => {
    await session.post("Debugger.enable");
    if (cause === "breakpoint") return;
    const { result } = await session.post("Runtime.evaluate", { expression: "new Error().stack", silent: true });
    const frames = String(result.value).split("\n    at ").slice(1);
    at = frames.find((frame) => /:\d+\)?$/.test(frame) && !/node:|<anonymous>:/.test(frame) && !isDependency(frame));
  };
  // A thread that waits in native code does not answer.
  await Promise.race([ask().catch(() => {}), sleep(probeMs)]);
  session.disconnect();
  return { cause, at };
}

for (let lastBeat = 0, steps = 0; ; await sleep(stepMs)) {
  // `handover dev` has been killed, so nothing else would end this process group.
  if (String(process.ppid) !== process.env["HANDOVER_DEV_PID"]) process.kill(-process.pid, "SIGKILL");
  const beat = Atomics.load(beats, 0);
  if (beat !== lastBeat) {
    if (steps >= stepsToProbe) report({ kind: "stall" });
    [lastBeat, steps] = [beat, 0];
  } else if (++steps % stepsToProbe === 0) {
    const found = await probe();
    // The time at a breakpoint does not count towards being busy.
    if (found.cause === "breakpoint") steps = stepsToProbe;
    report({ kind: "stall", stall: { ...found, forMs: steps * stepMs } });
  }
}
