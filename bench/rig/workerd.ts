import { mkdtemp, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Child } from "../../e2e/processes/fixtures/child.ts";
import { freePort, until } from "../../sidecar/store/fixtures/redis-server.ts";
import { checkout, type Rig } from "./rig.ts";

export interface DurableLoad {
  readonly prefix: string;
  readonly objects: number;
  /** Of the Map that each object holds. */
  readonly entries: readonly unknown[];
  readonly inFlight: number;
  readonly textLength: number;
  readonly warmUpMs: number;
  readonly durationMs: number;
}

/** Resolves with the confirmed requests a second. The databases are in memory, as Redis's `everysec` awaits no disk either. */
export async function timeDurableObjects(rig: Rig, load: DurableLoad): Promise<number> {
  const cwd = join(checkout, "bench/peers/workerd");
  const program = (createRequire(`${cwd}/`)("workerd") as { default: string }).default;
  const data = await mkdtemp("/dev/shm/handover-workerd-");
  rig.defer(() => rm(data, { recursive: true, force: true }));
  const address = `127.0.0.1:${await freePort()}`;
  const args = ["serve", "config.capnp", `--directory-path=data=${data}`, `--socket-addr=http=${address}`];
  const server = new Child(args, {}, { program, cwd });
  rig.defer(async () => {
    await server.kill();
  });
  const post = (): Promise<Response> => fetch(`http://${address}`, { method: "POST", body: JSON.stringify(load) });
  let response: Response | undefined;
  await until("workerd answers", async () => (response = await post().catch(() => undefined)) ?? !server.isRunning);
  if (response?.ok !== true) throw new Error(`workerd failed: ${server.output}`);
  return (await response.json()) as number;
}
