/** The hosts of this process that have not stopped, each as the way to empty it. */
const running = new Set<() => void>();
let intercepting = false;
let held = false;

// Without a listener the signal would end the process before anything is emitted.
const catchSignal = (): void => {};

/** Until `stopped` resolves, SIGTERM calls `terminate` and goes no further. Then it takes its normal course. */
export function holdSigterm(terminate: () => void, stopped: Promise<void>): void {
  if (!intercepting) intercept();
  if (running.size === 0) process.on("SIGTERM", catchSignal);
  running.add(terminate);
  void stopped.then(() => {
    running.delete(terminate);
    // The app's own reaction to `stopped` comes first.
    if (running.size === 0) setImmediate(release);
  });
}

/** A listener cannot keep an event from other listeners, so the signal is held one step earlier, in `emit`. */
function intercept(): void {
  intercepting = true;
  const emitter: NodeJS.EventEmitter = process;
  const emit = emitter.emit.bind(emitter);
  emitter.emit = (event: string | symbol, ...rest: unknown[]): boolean => {
    if (event !== "SIGTERM" || running.size === 0) return emit(event, ...rest);
    held = true;
    for (const terminate of running) terminate();
    return true;
  };
  // Node binds `emit` when a signal gets its first listener, so those that are there already have to be added again.
  const listeners = emitter.rawListeners("SIGTERM") as (() => void)[];
  emitter.removeAllListeners("SIGTERM");
  for (const listener of listeners) emitter.on("SIGTERM", listener);
}

function release(): void {
  process.off("SIGTERM", catchSignal);
  if (!held || running.size > 0) return;
  held = false;
  if (!process.emit("SIGTERM", "SIGTERM")) process.kill(process.pid, "SIGTERM");
}
