// `npm run e2e [-- VITEST_ARGUMENTS]`: starts a cluster, runs the suite on it and takes it down, whatever happens.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { checkout } from "./drivers/driver.ts";
import { driver } from "./drivers/index.ts";

const interrupted = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interrupted.abort());

console.log("Starting the cluster");
await driver.up();
try {
  console.log("Building the image");
  await driver.loadImage();
  const args = ["run", "--project", "cluster*", "--reporter", "verbose", ...process.argv.slice(2)];
  const suite = spawn("vitest", args, { cwd: checkout, stdio: "inherit", signal: interrupted.signal });
  const [code] = (await once(suite, "exit")) as [number | null];
  process.exitCode = code ?? 1;
} finally {
  await driver.down();
}
