// Runs in the app's process, before the app. So it does in the threads and processes that the app starts.
import { url as inspectorUrl } from "node:inspector";
import { extname } from "node:path";
import { isMainThread, Worker } from "node:worker_threads";
import { registerLoader } from "./loader.ts";
import { reportOwnWrites } from "./own-writes.ts";
import { isTheApp, report } from "./reports.ts";

const beatMs = 100;

if (isTheApp && isMainThread) {
  const url = inspectorUrl();
  if (url !== undefined) report({ kind: "inspector", url });

  const beats = new Int32Array(new SharedArrayBuffer(4));
  setInterval(() => Atomics.add(beats, 0, 1), beatMs).unref();
  const watchdog = new URL(`watchdog${extname(import.meta.url)}`, import.meta.url);
  new Worker(watchdog, { workerData: beats, execArgv: [], env: { HANDOVER_DEV_PID: String(process.ppid) } }).unref();

  process.on("uncaughtExceptionMonitor", (error) => {
    if (!String(error).includes('Top-level await is currently not supported with the "cjs"')) return;
    console.error('An await outside a function needs "type": "module" in package.json, or a .mts or .mjs file.');
  });
}

if (isTheApp) reportOwnWrites();
registerLoader(process.argv[1]);
