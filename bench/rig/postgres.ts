import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chown, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, until } from "../../sidecar/store/fixtures/redis-server.ts";
import type { Rig } from "./rig.ts";

/** PostgreSQL refuses to run as root. */
function unprivileged(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const idOf = (flag: string): number => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: idOf("-u"), gid: idOf("-g") };
}

/** Starts a throwaway server on loopback, from `initdb` and `postgres` on PATH, and returns its port. */
export async function startPostgres(rig: Rig): Promise<number> {
  const user = unprivileged();
  const folder = await mkdtemp(join(tmpdir(), "handover-postgres-"));
  rig.defer(() => rm(folder, { recursive: true, force: true }));
  if (user) await chown(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder };
  await promisify(execFile)("initdb", ["-D", folder, "-U", "postgres", "-A", "trust", "--no-sync"], options);

  const port = await freePort();
  const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "fsync=off"];
  const server = spawn("postgres", ["-D", folder, ...settings.flatMap((each) => ["-c", each])], options);
  const exited = once(server, "exit");
  const stop = (): boolean => server.kill("SIGQUIT");
  process.once("exit", stop);
  rig.defer(async () => {
    process.off("exit", stop);
    stop();
    await exited;
  });
  let log = "";
  server.stderr.on("data", (chunk: Buffer) => (log += chunk.toString()));
  await until("PostgreSQL is ready", () => server.exitCode !== null || log.includes("ready to accept connections"));
  if (server.exitCode !== null) throw new Error(`PostgreSQL exited: ${log}`);
  return port;
}
