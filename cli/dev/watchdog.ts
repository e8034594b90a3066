// A thread in the app's process, which goes on while the app's own stands still.
import { Session } from "node:inspector/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { isDependency, report, type Stall } from "./reports.ts";

const stepMs = 100;
/** Steps are counted, and not the time, so that a machine that has slept finds no stall. */
const stepsToProbe = 10;
const probeMs = 500;
/** Enabling the debugger lists every script. */
const enablingMs = 10_000;
const beats = workerData as Int32Array;

/** Node lets the inspector in between two instructions, even those of an endless loop. Undefined if it does not answer. */
async function probe(): Promise<Omit<Stall, "forMs"> | undefined> {
  const session = new Session();
  session.connectToMainThread();
  try {
    const asking = session.post("Runtime.evaluate", { expression: "new Error().stack", silent: true });
    const answer = await Promise.race([asking, sleep(probeMs)]);
    if (answer === undefined) return undefined;
    let cause: Stall["cause"] = "busy";
    // A new session is told at once if the thread is paused, whichever debugger has paused it.
    session.on("Debugger.paused", () => (cause = "breakpoint"));
    await Promise.race([session.post("Debugger.enable"), sleep(enablingMs)]);
    const frames = String(answer.result.value).split("\n    at ").slice(1);
    const isOwn = (frame: string): boolean =>
      /:\d+\)?$/.test(frame) && !/node:|<anonymous>:/.test(frame) && !isDependency(frame);
    return { cause, at: frames.find(isOwn) };
  } catch {
    return undefined;
  } finally {
    session.disconnect();
  }
}

let cause: Stall["cause"] = "busy";
for (let lastBeat = 0, steps = 0; ; await sleep(stepMs)) {
  // `handover dev` has been killed, so nothing else would end this process group.
  if (String(process.ppid) !== process.env["HANDOVER_DEV_PID"]) process.kill(-process.pid, "SIGKILL");
  const beat = Atomics.load(beats, 0);
  if (beat !== lastBeat) {
    if (steps >= stepsToProbe) report({ kind: "stall" });
    [lastBeat, steps, cause] = [beat, 0, "busy"];
  } else if (++steps % stepsToProbe === 0) {
    const found = await probe();
    // A thread that waits in native code does not answer, and neither may one whose debugger keeps it occupied.
    cause = found?.cause ?? cause;
    // The time at a breakpoint does not count towards being busy.
    if (cause === "breakpoint") steps = stepsToProbe;
    report({ kind: "stall", stall: { cause, at: found?.at, forMs: steps * stepMs } });
  }
}
