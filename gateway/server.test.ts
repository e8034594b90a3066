import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { WebSocket } from "ws";
import { systemClock } from "../common/clock.ts";
import { silentLog as log } from "../common/log.ts";
import { closeStatuses, mayResume } from "../proto/handover/client/v1/client.ts";
import { connect as connectInBrowser } from "../sdk/client/index.ts";
import { connect } from "../sdk/client/node.ts";
import { openSession } from "../sdk/client/session.ts";
import { overWebSockets } from "../sdk/client/websocket.ts";
import { serve } from "../sdk/index.ts";
import { chat, rooms, upTo } from "../sdk/features/sessions/fixtures/chat.ts";
import { startSidecar } from "../sidecar/edge/index.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { readBinary, writeBinary } from "./fixtures/page-bytes.ts";
import { PageClient } from "./fixtures/page-client.ts";
import { serveGateway } from "./server.ts";

let gateway, host, url, socket, ann;

beforeAll(async () => {
  const folder = await mkdtemp(join(tmpdir(), "handover-gateway-"));
  socket = join(folder, "sidecar.sock");
  const store = new MemoryStore(systemClock, Math.random);
  const sidecar = await startSidecar({ listen: "127.0.0.1:0", socket, store, log });
  host = await serve({ ...chat, socket, log });
  const addresses = { listen: "127.0.0.1:0", http: "127.0.0.1:0" };
  gateway = await serveGateway({ socket, log, ...addresses, origins: ["https://example.com/"] });
  url = `ws://${gateway.address}/any/path`;
  ann = await connect(url, { credentials: "ann" });
  return async () => {
    await gateway.close();
    await host.close();
    await sidecar.close();
    await rm(folder, { recursive: true });
  };
});

afterAll(async () => {
  expect([await ann.actor("player").request("echo", "unharmed"), ann.connections]).toEqual(["unharmed", 1]);
  ann.close();
});

async function closing(act, options = {}, protocols = ["handover.v1"]) {
  const client = new WebSocket(url, protocols, options);
  let message;
  client.on(
    "message",
    (data: Buffer) => (message = JSON.parse(data.toString()).find((frame) => frame[2] === "close")?.[4]),
  );
  const closed = once(client, "close");
  await once(client, "open");
  act(client);
  return [(await closed)[0], message];
}

test("the browser's client carries any text there and back, past a gateway that is not there", async () => {
  const session = await connectInBrowser([`ws://${gateway.httpAddress}`, url], { credentials: "bob" });
  const text = '"],[0,0,"close"]\n\u2028<script>\ud800😀é';
  expect(await session.actor("player").request("echo", text)).toBe(text);
  expect(session.connections).toBe(2);
  session.close();
});

test.each([
  ["handover.binary.v1", 1],
  ["handover.v1", 4 / 3],
])("over %s, bytes take %d times their size on the socket, each way", async (subprotocol, growth) => {
  let tcp, webSocket;
  const open = (each, offered) => {
    // The client's own offer, or what a gateway with only JSON makes of it.
    webSocket = new WebSocket(each, offered.slice(offered.indexOf(subprotocol)));
    return webSocket.on("upgrade", (response) => (tcp = response.socket));
  };
  const session = await openSession({ credentials: "dee" }, overWebSockets(url, open));
  const bytes = Uint8Array.from({ length: 45_000 }, (_, index) => index);
  expect(await session.actor("player").request("mirror", { bytes })).toEqual({ bytes });
  expect(webSocket.protocol).toBe(subprotocol);
  // The bytes come back twice, as a push and as the reply.
  for (const size of [tcp.bytesWritten, tcp.bytesRead / 2]) expect(size / bytes.length).toBeCloseTo(growth, 1);
  session.close();
});

test("the browser's client carries bytes there and back", async () => {
  const session = await connectInBrowser(url, { credentials: "eli" });
  expect(await session.actor("player").request("mirror", [Uint8Array.of(0, 255)])).toEqual([Uint8Array.of(0, 255)]);
  session.close();
});

test("a client that knows only the protocol's page exchanges binary messages", async () => {
  const client = new WebSocket(url, ["handover.v1", "handover.binary.v1"]);
  const frames = [];
  client.on("message", (data: Buffer, isBinary) =>
    frames.push(...(isBinary ? [readBinary(data)] : JSON.parse(data.toString()))),
  );
  const next = (kind) =>
    vi.waitUntil(() => frames.find((frame) => frame[2] === kind), { timeout: 30_000, interval: 5 });
  await once(client, "open");
  client.send('[0,0,"login","fay"]');
  client.send(JSON.stringify([1, 0, "attach", (await next("welcome"))[3][0].token, 1]));
  await next("attached");
  client.send(writeBinary([1, 1, "request", "mirror", { é: Uint8Array.of(0, 9, 255) }]));
  expect(await next("reply")).toEqual([1, 2, "reply", 1, { é: Uint8Array.of(0, 9, 255) }]);
  client.close();
});

test("an oversized, binary or ill-encoded message, and a flood of pings or pongs, close their sockets", async () => {
  expect(await closing((client) => client.send("x".repeat(65_537)))).toEqual([1009, undefined]);
  expect(await closing((client) => client.send(Buffer.from("[]")))).toEqual([
    4106,
    "a binary message needs the subprotocol handover.binary.v1",
  ]);
  expect(await closing((client) => client.send(Buffer.from([255]), { binary: false }))).toEqual([1007, undefined]);
  const inBinary = (message) => closing((client) => client.send(message), {}, ["handover.binary.v1"]);
  expect(await inBinary(Buffer.alloc(65_537))).toEqual([1009, undefined]);
  expect(await inBinary(Buffer.alloc(2))).toEqual([4106, "a binary message needs three zero bytes"]);
  for (const kind of ["ping", "pong"]) {
    const flood = (client) => Array.from({ length: 20_000 }, () => client[kind]());
    expect((await closing(flood))[0]).toBe(4107);
  }
  await expect(connect(url, { credentials: "x".repeat(70_000) })).rejects.toMatchObject({ code: "TooLarge" });
  const metrics = await (await fetch(`http://${gateway.httpAddress}/metrics`)).text();
  expect(metrics).toContain('handover_gateway_closed_connections_total{code="TooLarge"} 3');
});

test("a page of another site is refused, unless it is listed", async () => {
  const logIn = (client) => client.send('[0,0,"login","mallory"]');
  expect(await closing(logIn, { origin: "https://evil.test" })).toEqual([4102, expect.stringContaining("--origins")]);
  for (const origin of ["https://example.com", `http://${gateway.address}`]) {
    expect(await closing(logIn, { origin })).toEqual([4100, "banned"]);
  }
});

test.each([[[]], [["handover.v2"]]])("a client of the protocols %j is told which to speak", async (protocols) => {
  expect(await closing(() => {}, {}, protocols)).toEqual([
    4106,
    "ask for the subprotocol handover.binary.v1 or handover.v1",
  ]);
});

test("a terminating gateway fails its readiness probe, and serves on", async () => {
  const addresses = { listen: "127.0.0.1:0", http: "127.0.0.1:0" };
  const leaving = await serveGateway({ socket, log, ...addresses, drainDelayMs: 3_600_000 });
  const probe = async () => (await fetch(`http://${leaving.httpAddress}/readyz`)).status;
  expect(await probe()).toBe(200);
  void leaving.terminate();
  expect(await probe()).toBe(503);
  const session = await connect(`ws://${leaving.address}`, { credentials: "cy" });
  expect(await session.actor("player").request("echo", "late")).toBe("late");
  session.close();
  await leaving.close();
});

test("a port that is taken, and an origin that is none, are errors that say so", async () => {
  await expect(serveGateway({ socket, log, listen: gateway.address })).rejects.toThrow("cannot listen on");
  await expect(serveGateway({ socket, log, listen: "127.0.0.1:0", origins: ["example.com"] })).rejects.toThrow(
    "not an origin",
  );
});

test("a client that knows only the protocol's page plays, resumes, follows a room and is kicked", async () => {
  const room = await host.spot(rooms.PerActor, "hall").getOrCreate();
  const client = new PageClient(url, "unity");
  await client.welcomed;
  // More than a window's worth, with the connection cut while calls and replies are on their way.
  const answers = upTo(300).map((number) => client.request("add", number));
  await answers[20];
  client.cut();
  expect(await Promise.all(answers)).toEqual(upTo(300).map((number) => ["reply", number]));
  expect(await client.request("read")).toEqual(["fail", "UnknownHandler", expect.any(String)]);

  await client.request("enter", { type: "PerActor", id: "hall" });
  await expect.poll(() => client.pushes, { timeout: 30_000 }).toHaveLength(1);
  client.cut();
  await room.request("say", "welcome back");
  await client.request("leave");
  await expect.poll(() => client.streams.size, { timeout: 30_000 }).toBe(1);
  await host.actor("player", "unity").request("kick", "enough");
  expect(await client.ended).toEqual(["Kicked", "enough"]);
  expect(client.pushes).toEqual([
    ["said", "unity joined"],
    ["said", "welcome back"],
    ["note", "goodbye"],
  ]);
  expect(client.attempt).toBe(3);
});

test("the protocol's page lists the close codes as they are", async () => {
  const page = await readFile(new URL("../docs/client-protocol.md", import.meta.url), "utf8");
  const rows = [...page.matchAll(/^\| `(\w+)` +\| (\d+) +\| (Yes|No) /gm)].map((row) => row.slice(1));
  expect(rows).toEqual(
    Object.entries(closeStatuses).map(([code, status]) => [code, `${status}`, mayResume(code) ? "Yes" : "No"]),
  );
});
