import type { MessageInitShape } from "@bufbuild/protobuf";
import { credentials } from "@grpc/grpc-js";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { dialGrpc, type GrpcClient } from "../../common/grpc.ts";
import { identityChannelOptions } from "../../common/identity.ts";
import type { Child } from "../../e2e/processes/fixtures/child.ts";
import * as wire from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Durability } from "../../sdk/index.ts";
import { RedisServer, until } from "../../sidecar/store/fixtures/redis-server.ts";
import type { AppApi, AppSettings } from "../programs/app.ts";
import { type Enrolment, startEnrolment } from "./operator.ts";
import type { Rig, Worker } from "./rig.ts";
import type { Remote } from "./worker.ts";

const drainTimeoutMs = 120_000;

interface Listening {
  readonly address: string;
  readonly http: string;
}

export interface FleetOptions {
  /** Of the ledger's types. */
  readonly durability?: Durability;
  /** Outside Kubernetes, the fleet commands reach only a fleet without them. */
  readonly hasCertificates?: boolean;
}

/** The built `handover sidecar`, started as the operator starts it. */
export class Sidecar {
  readonly name: string;
  readonly child: Child;
  readonly socket: string;
  readonly address: string;
  readonly admin: GrpcClient<typeof wire.AdminService>;
  readonly #http: string;

  constructor(name: string, child: Child, socket: string, { address, http }: Listening, admin: Sidecar["admin"]) {
    this.name = name;
    this.child = child;
    this.socket = socket;
    this.address = address;
    this.admin = admin;
    this.#http = http;
  }

  async metric(name: string): Promise<number> {
    const text = await (await fetch(`http://${this.#http}/metrics`)).text();
    const found = new RegExp(`^${name} (\\S+)$`, "m").exec(text);
    if (found === null) throw new Error(`the sidecar has no metric ${name}`);
    return Number(found[1]);
  }

  async cpuMs(): Promise<number> {
    return 1000 * (await this.metric("process_cpu_seconds_total"));
  }

  /** Waits until so many objects have been written to the store, so that none of that falls into a measurement. */
  async checkpointed(objects: number): Promise<void> {
    await until(`${this.name} has saved ${objects} objects`, async () => {
      await sleep(200);
      return (await this.metric("handover_checkpointed_objects_total")) >= objects;
    });
  }

  /** Throws unless the host ends up empty. */
  async relocate(mode: wire.Mode = wire.Mode.PLANNED_MAINTENANCE): Promise<wire.RelocateResponse> {
    let last: wire.RelocateResponse | undefined;
    await this.admin.relocate({ mode, timeoutMs: drainTimeoutMs }, (progress) => (last = progress));
    return relocated(last);
  }

  async move(request: MessageInitShape<typeof wire.MoveRequestSchema>): Promise<wire.RelocateResponse> {
    return relocated((await this.admin.move(request)).result);
  }
}

function relocated(result: wire.RelocateResponse | undefined): wire.RelocateResponse {
  if (result?.outcome !== wire.Outcome.RELOCATED) throw new Error(`blocked: ${result?.reason} ${result?.detail}`);
  return result;
}

export interface Pod extends Worker<AppApi> {
  readonly sidecar: Sidecar;
}

/** handover with its default settings: sidecars that have enrolled and speak mTLS, and Redis as the chart runs it. */
export class Fleet {
  readonly redis: RedisServer;
  readonly sidecars: Sidecar[] = [];
  readonly #rig: Rig;
  readonly #enrolment: Enrolment;
  readonly #durability: Durability | undefined;

  static async start(rig: Rig, { durability, hasCertificates = true }: FleetOptions = {}): Promise<Fleet> {
    const redis = await RedisServer.start({ config: ["appendonly yes", "maxmemory-policy noeviction"] });
    rig.defer(() => redis.stop());
    const plain = { flags: [`--redis=${redis.url}`], credentials: credentials.createInsecure() };
    return new Fleet(rig, redis, hasCertificates ? await startEnrolment(rig, redis.url) : plain, durability);
  }

  private constructor(rig: Rig, redis: RedisServer, enrolment: Enrolment, durability: Durability | undefined) {
    this.#durability = durability;
    this.#rig = rig;
    this.redis = redis;
    this.#enrolment = enrolment;
  }

  async addSidecar(name: string, options?: { inspected?: boolean }): Promise<Sidecar> {
    const socket = join(this.#rig.folder, `${name}.sock`);
    const addresses = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", `--socket=${socket}`];
    const args = [this.#rig.commandPath, "sidecar", `--host-id=${name}`, "--prestop-token=bench", ...addresses];
    const child = this.#rig.spawn(`${name} sidecar`, [...args, ...this.#enrolment.flags], options);
    const { address, http } = JSON.parse(await child.line('"msg":"listening"')) as Listening;
    const admin = dialGrpc(wire.AdminService, address, this.#enrolment.credentials, identityChannelOptions);
    this.#rig.defer(async () => admin.close());
    // A sidecar that has enrolled takes no objects for some seconds, unless the operator says that its pod is ready.
    // This also keeps the handshake out of the first timed call.
    await admin.advise({ appUnready: false });
    const sidecar = new Sidecar(name, child, socket, { address, http }, admin);
    this.sidecars.push(sidecar);
    return sidecar;
  }

  async addApp(sidecar: Sidecar, serves: boolean): Promise<Pod> {
    const { name, socket } = sidecar;
    const settings: AppSettings = { name, socket, serves, durability: this.#durability };
    return { sidecar, ...(await this.#rig.worker<AppApi>(`${name} app`, "programs/app.ts", settings)) };
  }

  async addHost(name: string, options?: { inspected?: boolean }): Promise<Pod> {
    return this.addApp(await this.addSidecar(name, options), true);
  }

  /** An app that serves nothing, with a sidecar of its own. */
  async addCaller(name: string = "caller"): Promise<Remote<AppApi>> {
    return (await this.addApp(await this.addSidecar(name), false)).api;
  }

  /** Totals since Redis started. Every call of a sidecar's is one script. */
  async redisUsage(): Promise<{ calls: number; cpuMs: number; bytes: number }> {
    const info = await this.redis.admin.info("everything");
    const field = (prefix: string): number => Number(new RegExp(`^${prefix}([\\d.]+)`, "m").exec(info)?.[1]);
    return {
      calls: field("cmdstat_evalsha:calls="),
      cpuMs: 1000 * (field("used_cpu_sys:") + field("used_cpu_user:")),
      bytes: field("used_memory:"),
    };
  }
}
