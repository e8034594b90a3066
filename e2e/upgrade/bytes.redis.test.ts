import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocket } from "ws";
import { openSession } from "../../sdk/client/session.ts";
import { overWebSockets } from "../../sdk/client/websocket.ts";
import { checkout } from "../drivers/driver.ts";
import { ProcessFleet } from "../processes/fixtures/fleet.ts";
import { released, unpack } from "./released.ts";

const hostProgram = "e2e/upgrade/fixtures/mirror-host.ts";
const release = await mkdtemp(join(tmpdir(), "handover-bytes-"));

beforeAll(async () => {
  await unpack(released.commit, release);
  await cp(join(checkout, hostProgram), join(release, hostProgram));
});
afterAll(() => rm(release, { recursive: true }));

/** One host, and a client that tries the gateways in turn. */
async function play(fleet, hostTree, gatewayTrees) {
  const startGateway = async (tree, index) => {
    const sidecar = await fleet.startSidecar(`gateway-${index}`, { tree });
    const gateway = fleet.startApp(sidecar, [join(tree, "cli/main.ts"), "gateway", "--listen=127.0.0.1:0"]);
    return `ws://${JSON.parse(await gateway.line('"listening"')).address}`;
  };
  const startHost = async () =>
    fleet.startApp(await fleet.startSidecar("a", { tree: hostTree }), [join(hostTree, hostProgram)]).line("serving");
  const [, ...urls] = await Promise.all([startHost(), ...gatewayTrees.map(startGateway)]);
  const sockets = [];
  const open = (url, protocols) => sockets[sockets.push(new WebSocket(url, protocols)) - 1];
  const session = await openSession({}, overWebSockets(urls, open));
  return { session, me: session.actor("player"), socket: () => sockets.at(-1) };
}

test(`bytes pass through a gateway of ${released.version}, and a session goes back and forth`, async () => {
  await using fleet = await ProcessFleet.start();
  const { session, me, socket } = await play(fleet, checkout, [release, checkout]);
  const notes = [];
  session.on("note", (note) => notes.push(note));
  const sent = [];
  const mirror = () => me.request("mirror", sent[sent.push({ bytes: new Uint8Array(999).fill(sent.length) }) - 1]);
  const replies = [];
  for (const protocol of ["handover.v1", "handover.binary.v1", "handover.v1"]) {
    do {
      replies.push(mirror());
      socket().terminate();
      replies.push(mirror());
      await Promise.all(replies);
    } while (socket().protocol !== protocol);
  }
  expect([await Promise.all(replies), notes]).toEqual([sent, sent]);

  // That gateway does not read a list of places, so the host has to.
  const failure = new Promise((resolve) => session.onError(resolve));
  socket().send(JSON.stringify([1, sent.length + 1, "send", "mirror", {}, [[["__proto__", "__proto__"], ""]]]));
  expect(await failure).toMatchObject({ code: "InvalidArgument", message: "the path of bytes must lead to a null" });
  session.close();
});

test(`a binary client plays on a host of ${released.version}, which takes its bytes for null`, async () => {
  await using fleet = await ProcessFleet.start();
  const { session, me, socket } = await play(fleet, release, [checkout]);
  expect(await me.request("mirror", ["é", Uint8Array.of(1)])).toEqual(["é", null]);
  expect(socket().protocol).toBe("handover.binary.v1");
  session.close();
});
