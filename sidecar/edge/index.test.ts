import { create } from "@bufbuild/protobuf";
import { credentials } from "@grpc/grpc-js";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { recorder } from "../../common/fixtures/recorder.ts";
import { dialGrpc } from "../../common/grpc.ts";
import { identities, identityChannelOptions, newKeyPair, RotatingIdentity } from "../../common/identity.ts";
import { createAuthority, issue } from "../../operator/pki/certificates.ts";
import { AdminService, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { LinkRequestSchema } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { connect, serve } from "../../sdk/index.ts";
import { freePort } from "../store/fixtures/redis-server.ts";
import { counter, localFleet } from "./fixtures/sidecars.ts";
import { Mesh } from "./mesh.ts";

function dial(...args) {
  const client = dialGrpc(...args);
  onTestFinished(() => client.close());
  return client;
}

async function get({ httpAddress }, path, headers) {
  const response = await fetch(`http://${httpAddress}${path}`, { headers });
  return { status: response.status, text: await response.text() };
}

const withHttp = { http: "127.0.0.1:0" };
const readiness = async (sidecar) => (await get(sidecar, "/readyz")).status;
const patiently = { timeout: 30_000 };

test("Relocate over gRPC moves state to the other sidecar, and only its last message has an outcome", async () => {
  const fleet = localFleet();
  const a = await fleet.host();
  await a.app.actor(counter, "c").request("add", 5);
  const b = await fleet.host();
  const outcomes = [];
  await dial(AdminService, a.address).relocate({}, ({ outcome }) => outcomes.push(outcome));
  expect(outcomes.filter((outcome) => outcome !== Outcome.UNSPECIFIED)).toEqual([Outcome.RELOCATED]);
  expect(outcomes.at(-1)).toBe(Outcome.RELOCATED);
  expect(await a.app.actor(counter, "c").request("add", 1)).toBe(6);
  expect([a.admin.status().units, b.admin.status().units]).toEqual([0, 1]);
});

describe("addresses", () => {
  test.each([{ listen: "0.0.0.0:0" }, { listen: "[::]:0" }, { http: ":0" }, { localAdmin: "0.0.0.0:0" }])(
    "%j is refused without certificates",
    (options) => expect(localFleet().sidecar(options)).rejects.toThrow("listens on loopback only"),
  );

  test("peers are told the advertised address", async () => {
    const port = await freePort();
    const host = await localFleet().host({ listen: `127.0.0.1:${port}`, advertise: `localhost:${port}` });
    expect(host.admin.status().host.address).toBe(`localhost:${port}`);
  });

  test("a start that fails half way leaves nothing open", async () => {
    const fleet = localFleet();
    const first = await fleet.sidecar();
    const [listen, socket] = [`127.0.0.1:${await freePort()}`, `${first.socket}2`];
    await expect(fleet.sidecar({ listen, socket, http: first.address })).rejects.toThrow("EADDRINUSE");
    expect(existsSync(socket)).toBe(false);
    expect((await fleet.sidecar({ listen })).address).toBe(listen);
  });
});

describe("the HTTP port", () => {
  test("a host is ready from Serving until it has been emptied, and again after Resume", async () => {
    const fleet = localFleet();
    const a = await fleet.sidecar(withHttp);
    expect([(await get(a, "/livez")).status, await readiness(a)]).toEqual([200, 503]);
    const app = await serve({ actors: [counter], socket: a.socket });
    onTestFinished(() => app.close());
    await app.actor(counter, "c").request("add", 1);
    const relocated = a.admin.relocate({});
    expect(await readiness(a)).toBe(200);
    await fleet.host();
    await relocated;
    expect(await get(a, "/readyz")).toEqual({ status: 503, text: "not ready: Relocated\n" });
    await a.admin.resume({});
    expect(await readiness(a)).toBe(200);
  });

  test("a plain caller makes its pod ready, unless the pod has served types", async () => {
    const fleet = localFleet();
    const [callerOnly, host] = [await fleet.sidecar(withHttp), await fleet.host(withHttp)];
    const callers = [await connect({ socket: callerOnly.socket }), await connect({ socket: host.socket })];
    onTestFinished(() => callers[1].close());
    expect(await readiness(callerOnly)).toBe(200);
    await Promise.all([callers[0].close(), host.app.close()]);
    await expect.poll(() => Promise.all([callerOnly, host].map(readiness)), patiently).toEqual([503, 503]);
  });

  test("the preStop hook needs its token, and answers once the host is empty", async () => {
    const fleet = localFleet();
    const a = await fleet.host({ ...withHttp, prestopToken: "secret" });
    await a.app.actor(counter, "c").request("add", 5);
    const b = await fleet.host(withHttp);
    expect((await get(a, "/prestop")).status).toBe(403);
    expect((await get(a, "/prestop", { authorization: "Bearer secre" })).status).toBe(403);
    expect((await get(b, "/prestop", { authorization: "Bearer undefined" })).status).toBe(403);
    expect(a.admin.status().units).toBe(1);
    expect((await get(a, "/prestop", { authorization: "Bearer secret" })).status).toBe(200);
    expect(b.admin.status().units).toBe(1);
    expect(await b.app.actor(counter, "c").request("add", 1)).toBe(6);
    // As the last host of this process to stop, it would end the process.
    await a.app.stopped;
  });

  test("an app that the kubelet restarts after its preStop hook serves again, with its state", async () => {
    const a = await localFleet().host({ ...withHttp, prestopToken: "secret" });
    await a.app.actor(counter, "c").request("add", 5);
    const signalled = once(process, "SIGTERM");
    await get(a, "/prestop", { authorization: "Bearer secret" });
    await signalled;
    const again = await serve({ actors: [counter], socket: a.socket });
    onTestFinished(() => again.close());
    expect(await again.actor(counter, "c").request("add", 1)).toBe(6);
    expect(await readiness(a)).toBe(200);
  });

  test("the metrics follow objects and moves, and hold no id", async () => {
    const fleet = localFleet();
    const a = await fleet.host(withHttp);
    await a.app.actor(counter, "private-id").request("add", 1);
    const before = (await get(a, "/metrics")).text;
    expect(before).toContain('handover_objects{kind="actor"} 1\n');
    expect(before).toContain('handover_activations_total{cause="new"} 1\n');
    expect(before).toContain("handover_store_reachable 1\n");
    await fleet.host();
    await a.admin.relocate({});
    const after = (await get(a, "/metrics")).text;
    expect(after).toContain('handover_moved_units_total{outcome="moved"} 1\n');
    expect(after).toContain("handover_move_pause_seconds_count 1\n");
    expect(after).toContain('handover_host_state{state="Relocated"} 1\n');
    expect(before + after).not.toContain("private-id");
  });
});

test("with certificates the mesh takes only its fleet, and the admin service only the operator", async () => {
  const authority = await createAuthority(Date.now());
  const own = identities.fleet("games/chess");
  const identity = async (name) => {
    const { publicKey, privateKey } = newKeyPair();
    const certificate = await issue(authority, { publicKey, identities: [name], lifetimeMs: 3_600_000 }, Date.now());
    return new RotatingIdentity({ privateKey, certificate, authorities: authority.certificate });
  };
  const [member, operator, stranger] = await Promise.all(
    [own, identities.operator, identities.fleet("games/go")].map(identity),
  );
  const security = { identity: member, fleetIdentity: own };
  const fleet = localFleet();
  const localAdmin = `127.0.0.1:${await freePort()}`;
  const a = await fleet.host({ security, localAdmin });
  await a.app.actor(counter, "c").request("add", 5);
  const b = await fleet.host({ security });
  expect(await b.app.actor(counter, "c").request("add", 1)).toBe(6);

  const as = (holder, service) => dial(service, a.address, holder.channelCredentials(own), identityChannelOptions);
  const refusalOf = (holder, address = a.address) => {
    const got = recorder();
    new Mesh(holder && { identity: holder, fleetIdentity: own }).dial(address, got).send(create(LinkRequestSchema));
    return got.closed;
  };
  expect(await as(operator, AdminService).status({})).toMatchObject({ units: 1 });
  for (const holder of [member, stranger]) {
    await expect(as(holder, AdminService).shutdown({})).rejects.toMatchObject({ code: "Refused" });
  }
  for (const holder of [operator, stranger]) {
    expect(await refusalOf(holder)).toContain("only sidecars of its own fleet");
  }
  const anonymous = credentials.createSsl(Buffer.from(authority.certificate), null, null, { checkServerIdentity() {} });
  for (const channel of [anonymous, undefined]) {
    await expect(dial(AdminService, a.address, channel, identityChannelOptions).status({})).rejects.toThrow();
  }
  expect(await dial(AdminService, localAdmin).status({})).toMatchObject({ units: 1 });
  expect(await refusalOf(member)).toContain("has to begin with a greeting");
  expect(await refusalOf(undefined)).not.toContain("greeting");
  const { publicKey, privateKey } = newKeyPair();
  const subject = { publicKey, identities: [own], lifetimeMs: 3_600_000 };
  const certificate = await issue(await createAuthority(Date.now()), subject, Date.now());
  const forger = new RotatingIdentity({ privateKey, certificate, authorities: authority.certificate });
  expect(await refusalOf(forger)).not.toContain("greeting");
});
