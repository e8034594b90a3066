import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect as dial } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { parseAddress } from "../common/address.ts";
import { systemClock } from "../common/clock.ts";
import { silentLog as log } from "../common/log.ts";
import { defineActor, serve } from "../sdk/index.ts";
import { startSidecar } from "../sidecar/edge/index.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { serveGateway } from "./server.ts";

const patiently = { timeout: 20_000 };
const upgrade = [
  "GET / HTTP/1.1\r\nhost: play.test\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13",
  "sec-websocket-protocol: handover.v1\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
].join("\r\n");
/** A bare connection, headers that never end, and a WebSocket that says nothing. */
const idleOpenings = ["", upgrade.slice(0, 40), upgrade];
const addresses = [];
let socket;

beforeAll(async () => {
  const folder = await mkdtemp(join(tmpdir(), "handover-gateway-"));
  socket = join(folder, "sidecar.sock");
  const store = new MemoryStore(systemClock, Math.random);
  const sidecar = await startSidecar({ listen: "127.0.0.1:0", socket, store, log });
  const guest = defineActor({ type: "guest", state: () => ({}), handlers: {}, client: {} });
  const authenticate = (_, { address }) => ({ actors: [{ type: "guest", id: `${addresses.push(address)}` }] });
  const host = await serve({ actors: [guest], authenticate, socket, log });
  return async () => {
    await host.close();
    await sidecar.close();
    await rm(folder, { recursive: true });
  };
});

async function start(settings) {
  const gateway = await serveGateway({ socket, log, listen: "127.0.0.1:0", http: "127.0.0.1:0", ...settings });
  const hangUps = [];
  onTestFinished(() => {
    for (const hangUp of hangUps) hangUp();
    return gateway.close();
  });
  return {
    raw(opening) {
      const raw = dial(parseAddress(gateway.address)).on("error", () => {});
      hangUps.push(() => raw.destroy());
      raw.write(opening);
      return raw;
    },
    /** Resolves once the socket is open. `logIn` resolves with `state`, which is "attached" or why it was closed. */
    async open(from) {
      const headers = { "x-forwarded-for": from };
      const webSocket = new WebSocket(`ws://${gateway.address}`, "handover.v1", { headers });
      hangUps.push(() => webSocket.terminate());
      const client = {
        state: "open",
        async logIn() {
          webSocket.send('[0,0,"login"]');
          await expect.poll(() => client.state, { ...patiently, interval: 5 }).not.toBe("open");
          return client.state;
        },
      };
      webSocket.on("message", (data: Buffer) => {
        for (const [, , kind, first, second] of JSON.parse(data.toString())) {
          if (kind === "welcome") webSocket.send(JSON.stringify([1, 0, "attach", first[0].token, 1]));
          if (kind === "attached") client.state = kind;
          if (kind === "close") client.state = second;
        }
      });
      await once(webSocket, "open");
      return client;
    },
    async metric(name) {
      const lines = (await (await fetch(`http://${gateway.httpAddress}/metrics`)).text()).split("\n");
      return Number(lines.find((line) => line.startsWith(`handover_gateway_${name}`)).split(" ")[1]);
    },
  };
}

async function play(gateway, from) {
  const client = await gateway.open(from);
  await client.logIn();
  return client;
}

test("sockets that never log in stay few, and cost no player a place, even at the same address", async () => {
  const gateway = await start({ maxConnections: 4, heartbeatMs: 60_000, trustedProxies: ["127.0.0.1"] });
  const [early, slow] = [await play(gateway, "127.0.0.1"), await gateway.open("192.0.2.1")];
  const idle = idleOpenings.flatMap((opening) => Array.from({ length: 40 }, () => gateway.raw(opening).resume()));
  // Three free seats and 20 spare places, of which the slow player has one.
  await expect.poll(() => idle.filter(({ closed }) => !closed).length, patiently).toBe(22);
  expect(await gateway.metric("waiting_sockets")).toBe(23);
  expect(await gateway.metric('dropped_sockets_total{shortage="room"}')).toBe(98);
  expect([await slow.logIn(), (await play(gateway, "127.0.0.1")).state]).toEqual(["attached", "attached"]);
  expect([early.state, await gateway.metric("busiest_address_connections")]).toEqual(["attached", 2]);
});

test("a socket that gets nowhere is closed, however much room there is", async () => {
  const gateway = await start({ heartbeatMs: 50 });
  const [bare, slow, silent] = idleOpenings.map((opening) => gateway.raw(opening));
  expect(await Promise.all([text(bare), text(slow)])).toEqual(Array(2).fill(expect.stringContaining(" 408 ")));
  let heard = "";
  silent.on("data", (data) => (heard += data));
  await expect.poll(() => heard, patiently).toContain('"close","Silent"');
  silent.destroy();
  await expect.poll(() => gateway.metric("waiting_sockets"), patiently).toBe(0);
});

test("one address may use every seat until a player from another logs in", async () => {
  const gateway = await start({ maxConnections: 3, heartbeatMs: 60_000, trustedProxies: ["127.0.0.0/8"] });
  const tooLate = await gateway.open("2001:db8::9");
  const many = [];
  for (const subnet of [1, 2, 3, 4]) many.push(await play(gateway, `2001:db8:0:${subnet}::1`));
  expect(await tooLate.logIn()).toBe("this gateway is full");
  const other = await gateway.open("192.0.2.1");
  expect(many.map(({ state }) => state)).toEqual(["attached", "attached", "attached", "this gateway is full"]);
  expect([await other.logIn(), addresses.at(-1)]).toEqual(["attached", "192.0.2.1"]);
  await expect.poll(() => many[0].state, patiently).toContain("this address has the most");
  for (const from of ["2001:db8::1", "192.0.2.1"])
    expect((await play(gateway, from)).state).toBe("this gateway is full");
});

test("a firm limit for each address cannot be dodged by a header from an untrusted peer", async () => {
  const gateway = await start({ maxPerAddress: 1, trustedProxies: ["10.0.0.0/8"] });
  expect([(await play(gateway, "192.0.2.1")).state, addresses.at(-1)]).toEqual(["attached", "127.0.0.1"]);
  expect((await play(gateway, "192.0.2.2")).state).toBe("this address has too many connections");
});

test.each([
  ["GET /readyz", "", 426],
  ["HEAD /", "", 426],
  ["POST /", "content-length: 9999\r\n", 426],
  ["GET /", "connection: upgrade\r\nupgrade: h2c\r\n", 400],
  ["CONNECT play.test:443", "", 405],
])("%s with the headers %j gets %i, and is hung up on", async (line, headers, status) => {
  const gateway = await start({});
  const answer = await text(gateway.raw(`${line} HTTP/1.1\r\nhost: play.test\r\n${headers}\r\n`));
  expect(answer).toMatch(`HTTP/1.1 ${status} `);
});
