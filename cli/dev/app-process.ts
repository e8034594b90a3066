import { type ChildProcess, spawn } from "node:child_process";
import { extname, sep } from "node:path";
import { fileURLToPath } from "node:url";

export interface AppCommand {
  readonly entry: string;
  readonly appArguments: readonly string[];
  /** Called for each file that the app loads, except those of its dependencies. */
  onImport(file: string): void;
}

const preload = new URL(`preload${extname(import.meta.url)}`, import.meta.url).href;
/** How long an app's own SIGTERM listeners may take. */
const exitMs = 3_000;

/** One run of the app. It leads a process group, so that Ctrl-C does not reach it and what it starts ends with it. */
export class AppProcess {
  /** Resolves with how the app ended, as the rest of a sentence that begins with the app's name. */
  readonly ended: Promise<string>;
  readonly #child: ChildProcess;
  #hasEnded = false;

  constructor(program: AppCommand, socket: string) {
    const child = spawn(process.execPath, ["--import", preload, program.entry, ...program.appArguments], {
      env: { ...process.env, HANDOVER_SOCKET: socket, HANDOVER_DEV_PID: String(process.pid) },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
      detached: true,
    });
    this.#child = child;
    child.on("message", (message: { imported?: unknown } | null) => {
      const imported = message?.imported;
      if (typeof imported !== "string" || !imported.startsWith("file:")) return;
      const file = fileURLToPath(imported);
      if (!file.split(sep).includes("node_modules")) program.onImport(file);
    });
    const kill = (): void => this.kill();
    process.on("exit", kill);
    this.ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(`could not be run: ${error.message}`));
      child.on("exit", (code, signal) => resolve(signal === null ? `exited with code ${code}` : `got ${signal}`));
    }).finally(() => {
      kill();
      process.off("exit", kill);
      this.#hasEnded = true;
    });
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  async stop(): Promise<void> {
    this.#child.kill("SIGTERM");
    const limit = setTimeout(() => this.kill(), exitMs);
    await this.ended;
    clearTimeout(limit);
  }

  kill(): void {
    try {
      if (this.#child.pid !== undefined) process.kill(-this.#child.pid, "SIGKILL");
    } catch {
      // The group is empty already.
    }
  }
}
