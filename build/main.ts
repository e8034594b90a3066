// `npm run build`: makes dist, which is all that the package and the image hold.
import { execFileSync } from "node:child_process";
import { chmod, cp, rm } from "node:fs/promises";
import { bundleLibraries } from "./libraries.ts";

await rm("dist", { recursive: true, force: true });
execFileSync("tsc -p tsconfig.build.json", { shell: true, stdio: "inherit" });
// tsc copies what the code imports. With this copy, the examples would look for "handover" in dist/dist.
await rm("dist/package.json");
await bundleLibraries("dist");
await Promise.all([
  chmod("dist/cli/main.js", 0o755),
  chmod("dist/cli/plugin.js", 0o755),
  cp("examples", "dist/examples", { recursive: true, filter: (path) => !path.endsWith(".ts") }),
  cp("charts/handover", "dist/chart", { recursive: true, dereference: true }),
]);
