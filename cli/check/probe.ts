// The process in which one version of an app is loaded. It sends its parent a Probed, and exits.
import Module from "node:module";
import { extname } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../../common/error.ts";
import type { HostOptions } from "../../sdk/api/host.ts";
import { divertServe } from "../../sdk/process/diversion.ts";
import { appsExportedBy } from "../../sdk/testing/app-module.ts";
import { registerLoader } from "../dev/loader.ts";
import { describeApp } from "./describe.ts";
import type { Probed } from "./load.ts";

const entry = process.argv[2]!;
let hasAnswered = false;

function answer(probe: () => Probed): void {
  if (hasAnswered) return;
  hasAnswered = true;
  let probed: Probed;
  try {
    probed = probe();
  } catch (caught) {
    probed = { failure: messageOf(caught) };
  }
  process.send!(probed, () => process.exit());
}

const describe = (options: HostOptions): void => answer(() => ({ description: describeApp(options) }));
const fail = (failure: string): void => answer(() => ({ failure }));

registerLoader(entry);
// The app gets this SDK in place of its own, so an old checkout may depend on 0.1.0, which can describe nothing.
const sdk = new URL(`../../sdk/index${extname(import.meta.url)}`, import.meta.url).href;
(Module as Partial<typeof Module>).registerHooks?.({
  resolve: (specifier, context, next) =>
    specifier === "handover" ? { url: sdk, shortCircuit: true } : next(specifier, context),
});
divertServe(describe);
process.on("disconnect", () => process.exit());
process.channel?.unref();
process.on("uncaughtException", (caught) => fail(messageOf(caught)));
process.on("beforeExit", () => fail("it neither calls serve() nor exports an object with `actors` or `spots`"));
// The app finds its own name where a program does, and no arguments.
process.argv.splice(1, 1);

import(pathToFileURL(entry).href).then(
  (exported: Record<string, unknown>) => {
    // The exports of a CommonJS module come as its default.
    const [app, another] = appsExportedBy({ ...exported, ...(exported["default"] as object) });
    if (another !== undefined) fail("it exports several objects with `actors` or `spots`; make one its default");
    else if (app !== undefined) describe(app);
  },
  (caught: unknown) => fail(messageOf(caught)),
);
