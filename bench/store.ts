// How many confirmed writes one Redis takes. Run it with `node bench/store.ts --help`. See docs/performance.md.
import { Command } from "commander";
import { randomFillSync } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "../common/limits.ts";
import { silentLog } from "../common/log.ts";
import { RedisServer, until } from "../sidecar/store/fixtures/redis-server.ts";
import { type Caller, type ClaimedUnit, openRedisStore, type Snapshot, type Store } from "../sidecar/store/index.ts";
import { makePatch } from "../sidecar/store/patch.ts";
import { table } from "./report/tables.ts";

const KiB = 2 ** 10;
const MiB = 2 ** 20;

interface Plan {
  readonly name: string;
  readonly stateBytes: number;
  readonly hosts: number;
  /** On each host. */
  readonly objects: number;
  /** The objects in one call to the store. A host has one call in flight. */
  readonly batch: number;
  readonly roundTripMs?: number;
  readonly hasTimers?: boolean;
  /** Sends no patches, as for a state that changes all over. */
  readonly isWhole?: boolean;
}

const small = { stateBytes: KiB, hosts: 2, objects: 1_000, batch: 128 };
const plans: readonly Plan[] = [
  { ...small, name: "1 KiB, 128 a call" },
  { ...small, name: "1 KiB with timers, 128 a call", hasTimers: true },
  { ...small, name: "1 KiB, 16 a call", hosts: 8, batch: 16 },
  { ...small, name: "1 KiB, 1 a call", hosts: 8, batch: 1 },
  { ...small, name: "1 KiB, 128 a call, 5 ms away", hosts: 1, roundTripMs: 5 },
  { ...small, name: "1 KiB, 128 a call, 5 ms away", hosts: 8, roundTripMs: 5 },
  { ...small, name: "1 KiB, 1 a call", hosts: 500, objects: 16, batch: 1 },
  { ...small, name: "1 KiB, 16 a call", hosts: 500, objects: 16, batch: 16 },
  { name: "1 MiB", stateBytes: MiB, hosts: 2, objects: 1, batch: 1 },
  { name: "1 MiB, 5 ms away", stateBytes: MiB, hosts: 1, objects: 1, batch: 1, roundTripMs: 5 },
  { name: "1 MiB, all changed", stateBytes: MiB, hosts: 2, objects: 1, batch: 1, isWhole: true },
  { name: "10 MiB", stateBytes: 10 * MiB, hosts: 2, objects: 1, batch: 1 },
  { name: "10 MiB, all changed", stateBytes: 10 * MiB, hosts: 2, objects: 1, batch: 1, isWhole: true },
];

/** Holds back what the server sends, in order. */
async function startDelay(port: number, delayMs: number): Promise<{ url: string } & Disposable> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).on("data", (data: Buffer) => setTimeout(() => near.write(data), delayMs));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `redis://127.0.0.1:${(server.address() as AddressInfo).port}`,
    [Symbol.dispose](): void {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** Saves its objects in turn, each with 8 bytes changed, as a sidecar does. */
class Writer {
  writes = 0;
  readonly store: Store;
  readonly #caller: Caller;
  readonly #plan: Plan;
  readonly #snapshots: Snapshot[];
  /** The stored image of each object that gets patches. */
  readonly #stored = new Map<Snapshot, Uint8Array>();

  static async start(url: string, plan: Plan, incarnation: string): Promise<Writer> {
    const store = await openRedisStore({ url, fleet: "bench", log: silentLog });
    const { era } = await store.register({ incarnation, info: new Uint8Array(), leaseMs: 20_000 });
    const caller = { incarnation, era, barrier: 0 };
    const keys = Array.from({ length: plan.objects }, (_, id) => `player/${incarnation}-${id}`);
    const claims = keys.map((key) => ({ key, create: true, appVersion: "1" }));
    const claimed = (await until("the era settles", () => store.claim(caller, "start", claims))) as ClaimedUnit[];
    const snapshots = claimed.map(({ epoch }, index) => {
      const bytes = randomFillSync(new Uint8Array(plan.stateBytes));
      return { key: keys[index] as string, epoch, bytes, wakeful: plan.hasTimers === true, stable: true };
    });
    return new Writer(store, caller, plan, snapshots);
  }

  private constructor(store: Store, caller: Caller, plan: Plan, snapshots: Snapshot[]) {
    this.store = store;
    this.#caller = caller;
    this.#plan = plan;
    this.#snapshots = snapshots;
  }

  async writeUntil(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const groups = Array.from({ length: this.#plan.batch }, (_, index) => [this.#change(this.writes + index)]);
      const outcomes = await this.store.save(this.#caller, groups);
      if (outcomes.some((outcome) => outcome !== "saved")) throw new Error(`a save was refused: ${outcomes.join()}`);
      this.writes += groups.length;
    }
  }

  #change(turn: number): Snapshot {
    const snapshot = this.#snapshots[turn % this.#snapshots.length] as Snapshot;
    const { bytes } = snapshot;
    const at = Math.floor(Math.random() * (bytes.length - 8));
    new DataView(bytes.buffer).setFloat64(at, Math.random());
    if (this.#plan.isWhole === true || bytes.length < limits.patchFromBytes) return snapshot;
    const stored = this.#stored.get(snapshot);
    const number = Math.floor(turn / this.#snapshots.length) % (limits.patchesPerImage + 1);
    const patch = stored === undefined || number === 0 ? undefined : makePatch(stored, bytes);
    if (stored === undefined) this.#stored.set(snapshot, bytes.slice());
    else stored.set(bytes.subarray(at, at + 8), at);
    return patch === undefined ? snapshot : { ...snapshot, patch: { number, bytes: patch } };
  }
}

async function measure(plan: Plan, seconds: number): Promise<string[]> {
  // A rewrite of the file would run in a child, whose time is not the server's.
  await using redis = await RedisServer.start({ config: ["appendonly yes", "auto-aof-rewrite-percentage 0"] });
  using delay = plan.roundTripMs === undefined ? undefined : await startDelay(redis.port, plan.roundTripMs);
  const names = Array.from({ length: plan.hosts }, (_, index) => `host-${index}.0123456789abcdef`);
  const writers: Writer[] = [];
  for (const name of names) writers.push(await Writer.start((delay ?? redis).url, plan, name));
  const read = async (): Promise<number[]> => {
    const info = await redis.admin.info();
    const field = (name: string): number => Number(new RegExp(`^${name}:(.*)`, "m").exec(info)?.[1]);
    const { user, system } = process.cpuUsage();
    return [
      writers.reduce((sum, { writes }) => sum + writes, 0),
      performance.now(),
      1e6 * (field("used_cpu_user") + field("used_cpu_sys")),
      user + system,
      field("aof_current_size"),
    ];
  };
  const stop = new AbortController();
  const running = Promise.all(writers.map((writer) => writer.writeUntil(stop.signal)));
  await Promise.race([running, until("all is stored", () => writers.every(({ writes }) => writes > 2 * plan.objects))]);
  const before = await read();
  await Promise.race([running, sleep(1_000 * seconds)]);
  const after = await read();
  stop.abort();
  await running;
  await Promise.all(writers.map(({ store }) => store.close()));
  const [writes = 0, ms = 0, ...costs] = after.map((value, index) => value - (before[index] as number));
  const figures = [plan.hosts, (1_000 * writes) / ms, ...costs.map((cost) => cost / writes)];
  return [plan.name, ...figures.map((figure) => figure.toLocaleString("en", { maximumSignificantDigits: 3 }))];
}

const { seconds, only } = new Command("node bench/store.ts")
  .description("Measures the Redis provider's `save`, on a redis-server from PATH with an append-only file.")
  .option("--seconds <count>", "the length of each run", Number, 3)
  .option("--only <text>", "just the runs whose names hold this text", "")
  .parse()
  .opts<{ seconds: number; only: string }>();
const rows: string[][] = [];
for (const plan of plans) if (plan.name.includes(only)) rows.push(await measure(plan, seconds));
console.log(table(["State", "Hosts", "Writes/s", "Redis µs", "Writer µs", "AOF bytes"], rows));
