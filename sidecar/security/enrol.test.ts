import { X509Certificate } from "node:crypto";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { messageOf } from "../../common/error.ts";
import { dialGrpc, GrpcServer } from "../../common/grpc.ts";
import { identities, identityChannelOptions } from "../../common/identity.ts";
import { silentLog } from "../../common/log.ts";
import { ApiError } from "../../operator/kube/api.ts";
import { rotate } from "../../operator/pki/authorities.ts";
import { enrolmentService } from "../../operator/pki/enrolment.ts";
import { Keyring } from "../../operator/pki/keyring.ts";
import { AdminService } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { EnrolmentService } from "../../proto/gen/handover/enrolment/v1/enrolment_pb.ts";
import { createLinkRequest, createLinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import { Mesh } from "../edge/mesh.ts";
import { startServices } from "../edge/services.ts";
import { enrol } from "./enrol.ts";

const patiently = { timeout: 30_000 };
const fleets = { a: "arena", b: "arena", rival: "rival", unlabelled: undefined, replaced: "arena" };

const namespace = { uid: "games-uid", creationTimestamp: "2026-01-01T00:00:00Z", annotations: {} };

/** An API server on which a token is its pod's name. */
const api = {
  async create(_, { spec: { token, audiences } }) {
    const extra = { "authentication.kubernetes.io/pod-name": [token], "authentication.kubernetes.io/pod-uid": [token] };
    const user = { username: "system:serviceaccount:games:default", extra: token === "unbound" ? {} : extra };
    return {
      status: { authenticated: token !== "forged", audiences: token === "other-audience" ? ["api"] : audiences, user },
    };
  },
  async get(path) {
    if (path === "/api/v1/namespaces/games") return { metadata: namespace };
    const name = path.split("/").at(-1);
    if (!(name in fleets)) throw new ApiError(404, "none");
    const metadata = {
      name,
      namespace: "games",
      uid: name === "replaced" ? "later" : name,
      labels: { "handover.dev/fleet": fleets[name] },
    };
    return { metadata, spec: { terminationGracePeriodSeconds: 600 } };
  },
};

async function listen(server, credentials) {
  onTestFinished(() => server.close());
  return `127.0.0.1:${await server.listen("127.0.0.1:0", credentials)}`;
}

async function scene(lifetimeMs = 3_600_000) {
  const keyring = await Keyring.open(await rotate(undefined, lifetimeMs, Date.now()), [], 3_600_000);
  Object.defineProperty(keyring, "renewAfterMs", { value: lifetimeMs / 4 });
  const storeFor = async (fleet) => ({ redisUrl: `redis://${fleet}`, redisCa: "" });
  const operator = new GrpcServer().add(
    EnrolmentService,
    enrolmentService({ api, log: silentLog, keyring, storeFor, onResult() {} }),
  );
  const address = await listen(operator, keyring.identity.serverCredentials());
  const folder = await mkdtemp(join(tmpdir(), "handover-enrol-"));
  onTestFinished(() => rm(folder, { recursive: true, maxRetries: 5 }));
  const ca = keyring.trusted;
  const cached = async (pod) => JSON.parse(await readFile(join(folder, `${pod}.json`), "utf8"));
  async function start(pod) {
    const tokenFile = join(folder, pod);
    await writeFile(tokenFile, `${pod}\n`);
    const enrolled = await enrol({ address, ca, tokenFile, cacheFile: `${tokenFile}.json`, log: silentLog });
    onTestFinished(() => enrolled.security.close());
    return enrolled;
  }
  return { keyring, operator, start, cached };
}

/** A sidecar's port, which answers Status and echoes on the mesh. */
async function serve({ security }) {
  const echo = (peer) => ({ send: () => peer.send(createLinkResponse({})), close() {} });
  const services = await startServices(
    { host: "127.0.0.1", port: 0 },
    echo,
    { status: () => ({}) },
    security,
    silentLog,
  );
  onTestFinished(() => services.close());
  return services.address;
}

async function adminAnswer(address, identity, pod) {
  const client = dialGrpc(
    AdminService,
    address,
    identity.channelCredentials(identities.pod(pod)),
    identityChannelOptions,
  );
  return client
    .status({})
    .then(() => "answered", messageOf)
    .finally(() => client.close());
}

function linkTo(address, security) {
  const mesh = new Mesh(security);
  onTestFinished(() => mesh.close());
  let hear;
  const wire = mesh.dial(address, { send: () => hear("echo"), close: (reason) => hear(reason) });
  return () => new Promise((resolve) => ((hear = resolve), wire.send(createLinkRequest({}))));
}

test("a certificate names its fleet and its pod, and outlives the grace period", async () => {
  const { keyring, start, cached } = await scene();
  const [a, b, rival] = await Promise.all(["a", "b", "rival"].map(start));
  expect(a).toMatchObject({ fleet: "games/arena", redisUrl: "redis://games/arena" });
  const address = await serve(a);
  expect(await linkTo(address, b.security)()).toBe("echo");
  expect(await linkTo(address, rival.security)()).toContain("does not name handover://fleet/games/rival");
  const intruder = { ...rival.security, fleetIdentity: a.security.fleetIdentity };
  expect(await linkTo(address, intruder)()).toBe("the mesh takes only sidecars of its own fleet");
  expect(await adminAnswer(address, keyring.identity, "a")).toBe("answered");
  expect(await adminAnswer(address, keyring.identity, "b")).toContain("does not name");
  expect(await adminAnswer(address, b.security.identity, "a")).toBe("the admin service takes only the operator");
  const { validFrom, validTo } = new X509Certificate((await cached("a")).certificate);
  expect(Date.parse(validTo) - Date.parse(validFrom)).toBe((300 + 3600 + 600) * 1000);
});

test.each([
  ["forged", "not a valid one"],
  ["other-audience", "not a valid one"],
  ["unbound", "not bound to a pod"],
  ["deleted", "no longer exists"],
  ["replaced", "no longer exists"],
  ["unlabelled", "has no label"],
])("the token of %s is refused", async (pod, reason) => {
  await expect((await scene()).start(pod)).rejects.toThrow(reason);
});

test("a link stays open while every authority is replaced, and new ones still connect", async () => {
  const { keyring, start, cached } = await scene(400);
  const [a, b] = await Promise.all(["a", "b"].map(start));
  const address = await serve(a);
  const ask = linkTo(address, b.security);
  expect(await ask()).toBe("echo");
  const first = keyring.authorities.next.certificate;
  for (let round = 1; round <= 3; round++) {
    await keyring.refresh(await rotate(keyring.authorities, 400, Date.now()));
    for (const pod of "ab")
      await expect.poll(async () => (await cached(pod)).authorities, patiently).toBe(keyring.trusted);
    expect(await ask()).toBe("echo");
  }
  expect(keyring.trusted).not.toContain(first);
  expect(await adminAnswer(address, keyring.identity, "a")).toBe("answered");
  expect(await linkTo(address, b.security)()).toBe("echo");
});

test("a sidecar that restarts while the operator is away goes on with its last certificate", async () => {
  const { operator, start } = await scene();
  const [, b] = await Promise.all(["a", "b"].map(start));
  await operator.close();
  const again = await start("a");
  expect(again.redisUrl).toBe("redis://games/arena");
  expect(await linkTo(await serve(again), b.security)()).toBe("echo");
});

test("a pod learns which namespace it is in, or which that has adopted, and remembers it", async () => {
  const { operator, start } = await scene();
  onTestFinished(() => void (namespace.annotations = {}));
  const own = { id: "games-uid", createdAtMs: Date.UTC(2026, 0) };
  expect((await start("a")).namespace).toEqual(own);
  namespace.annotations = { "handover.dev/adopt": "{earlier}" };
  await expect(start("b")).rejects.toThrow('is "{earlier}", which is not a UID');
  namespace.annotations = { "handover.dev/adopt": "earlier" };
  expect((await start("b")).namespace).toEqual({ id: "earlier", createdAtMs: 0 });
  await operator.close();
  expect((await start("a")).namespace).toEqual(own);
});
