import type { App } from "../app.ts";
import { guardAgainstStrayErrors } from "./stray-errors.ts";
import { SigtermHold } from "./sigterm.ts";

/** The hosts of this process that have not stopped. */
const running = new Set<App>();
let sigterm: SigtermHold | undefined;

async function emptyAll(): Promise<void> {
  const apps = [...running];
  for (const app of apps) app.terminate();
  await Promise.all(apps.map(({ host }) => host.stopped));
}

export async function awaitSigterm(): Promise<void> {
  await sigterm?.awaitSignal();
}

/** Until the host has stopped, neither SIGTERM nor an uncaught error ends the process. */
export function guardProcess(app: App): void {
  if (sigterm === undefined) guardAgainstStrayErrors(() => (running.size > 0 ? emptyAll() : undefined));
  const hold = (sigterm ??= new SigtermHold(() => void emptyAll()));
  hold.begin();
  running.add(app);
  void app.host.stopped.then(() => {
    running.delete(app);
    // The app's own reaction to `stopped` comes first.
    setImmediate(() => running.size === 0 && hold.end(app.isToExit()));
  });
}
