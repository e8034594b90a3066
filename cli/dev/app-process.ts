import { type ChildProcess, spawn } from "node:child_process";
import { extname } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { type FileReport, type Report, reportsFd, type Stall } from "./reports.ts";

export interface AppCommand {
  readonly entry: string;
  readonly appArguments: readonly string[];
  readonly isInspected: boolean;
  /** Hears what the app does with files, except those of its dependencies. */
  onReport(report: FileReport): void;
}

const preload = new URL(`preload${extname(import.meta.url)}`, import.meta.url).href;
/** How long an app's own SIGTERM listeners may take. */
const exitMs = 3_000;
/** Debuggers come through the DebuggerPort, so Node is not to print this address. */
const inspectorFlags = ["--inspect=127.0.0.1:0", "--inspect-publish-uid=http"];

/** One run of the app. It leads a process group, so that Ctrl-C does not reach it and what it starts ends with it. */
export class AppProcess {
  /** Resolves with how the app ended, as the rest of a sentence that begins with the app's name. */
  readonly ended: Promise<string>;
  /** Set while its event loop stands still. */
  stall: Stall | undefined;
  inspectorPort: number | undefined;
  readonly #child: ChildProcess;
  #hasEnded = false;
  #whyKilled: string | undefined;

  constructor(program: AppCommand, socket: string, onStall: () => void) {
    const flags = ["--import", preload, ...(program.isInspected ? inspectorFlags : [])];
    const child = spawn(process.execPath, [...flags, program.entry, ...program.appArguments], {
      env: { ...process.env, HANDOVER_SOCKET: socket, HANDOVER_DEV_PID: String(process.pid) },
      stdio: ["ignore", "inherit", "inherit", "ipc", "pipe"],
      detached: true,
    });
    this.#child = child;
    const reports = createInterface(child.stdio[reportsFd] as Readable).on("error", () => {});
    reports.on("line", (line) => {
      const report = JSON.parse(line) as Report;
      if (report.kind === "inspector") this.inspectorPort = Number(new URL(report.url).port);
      else if (report.kind !== "stall") program.onReport(report);
      else if (!this.#hasEnded) {
        this.stall = report.stall;
        onStall();
      }
    });
    const kill = (): void => this.kill();
    process.on("exit", kill);
    this.ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(`could not be run: ${error.message}`));
      child.on("exit", (code, signal) =>
        resolve(this.#whyKilled ?? (signal === null ? `exited with code ${code}` : `got ${signal}`)),
      );
    }).finally(() => {
      kill();
      process.off("exit", kill);
      this.#hasEnded = true;
      this.stall = undefined;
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

  /** `why` is what `ended` resolves with. */
  kill(why?: string): void {
    this.#whyKilled ??= why;
    try {
      if (this.#child.pid !== undefined) process.kill(-this.#child.pid, "SIGKILL");
    } catch {
      // The group is empty already.
    }
  }
}
