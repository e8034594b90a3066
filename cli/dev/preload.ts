// Runs in the app's process, before the app.
import Module from "node:module";
import { pathToFileURL } from "node:url";
import { register as registerRequire } from "tsx/cjs/api";
import { register } from "tsx/esm/api";

// A process that the app forks inherits this preload, and its channel is the app's own.
const isTheApp = process.env["HANDOVER_DEV_PID"] === String(process.ppid);

const onImport = (imported: string): unknown => process.connected && process.send?.({ imported }, () => {});

registerRequire();
register(isTheApp ? { onImport } : {});

if (isTheApp) {
  // tsx reports no `require`, which is what `import` becomes in a package without "type": "module".
  const commonJs = Module.prototype as unknown as { load: (this: Module, file: string) => void };
  const { load } = commonJs;
  commonJs.load = function (file) {
    onImport(pathToFileURL(file).href);
    load.call(this, file);
  };

  // `handover dev` has been killed, so nothing else would end this process group.
  const endGroup = (): boolean => process.kill(-process.pid, "SIGKILL");
  if (process.connected === false) endGroup();
  process.on("disconnect", endGroup);
  process.channel?.unref();

  process.on("uncaughtExceptionMonitor", (error) => {
    if (!String(error).includes('Top-level await is currently not supported with the "cjs"')) return;
    console.error('An await outside a function needs "type": "module" in package.json, or a .mts or .mjs file.');
  });
}
