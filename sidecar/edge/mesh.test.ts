import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { recorder } from "../../common/fixtures/recorder.ts";
import { limits } from "../../common/limits.ts";
import { silentLog } from "../../common/log.ts";
import { createLinkRequest, createLinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import { Mesh } from "./mesh.ts";
import { startServices } from "./services.ts";

const patiently = { timeout: 30_000 };
const chunk = (first, bytes) =>
  createLinkRequest({ first, frames: [{ body: { case: "chunk", value: { bytes: new Uint8Array(bytes) } } }] });

function dialler() {
  const mesh = new Mesh(undefined);
  onTestFinished(() => mesh.close());
  return mesh;
}

async function listen(accept) {
  const services = await startServices({ host: "127.0.0.1", port: 0 }, accept, {}, undefined, silentLog);
  onTestFinished(() => services.close());
  return services;
}

test("a dialler's close flushes what it sent", async () => {
  const [server, got, mesh] = [recorder(), recorder(), dialler()];
  const wire = mesh.dial((await listen(() => server)).address, got);
  for (let first = 0; first < 50; first++) wire.send(chunk(first, 2 ** 18));
  wire.close("done");
  await mesh.close();
  await server.closed;
  expect(server.batches.map(({ first }) => first)).toEqual([...Array(50).keys()]);
  expect([got.reasons.length, server.reasons.length]).toEqual([0, 1]);
});

test("a listener's close flushes what it sent, and gives its reason", async () => {
  const { address } = await listen((peer) => ({
    send() {
      peer.send(createLinkResponse({ diallerIsDead: true }));
      peer.close("you are dead");
    },
  }));
  const got = recorder();
  dialler().dial(address, got).send(chunk(1, 1));
  expect(await got.closed).toBe("you are dead");
  expect(got.batches).toMatchObject([{ diallerIsDead: true }]);
});

test("a batch that is too large, or that makes its receiver throw, closes that connection only", async () => {
  const reasons = [];
  const { address } = await listen((peer) => ({
    send({ first }) {
      if (first === 13) throw new Error("unlucky");
      peer.send(createLinkResponse({}));
    },
    close: (reason) => reasons.push(reason),
  }));
  const [large, unlucky, sound, mesh] = [recorder(), recorder(), recorder(), dialler()];
  const wire = mesh.dial(address, sound);
  mesh.dial(address, large).send(chunk(1, limits.meshBatchBytes));
  mesh.dial(address, unlucky).send(chunk(13, 1));
  expect(await large.closed).toContain(`the limit is ${limits.meshBatchBytes}`);
  await unlucky.closed;
  expect(reasons).toContainEqual(expect.stringContaining("unlucky"));
  wire.send(chunk(1, 1));
  await expect.poll(() => sound.batches.length, patiently).toBe(1);
});

test("a peer that says nothing is hung up on, and an idle one is not", async () => {
  const mute = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  onTestFinished(() => mute.close());
  await once(mute, "listening");
  const server = recorder();
  let listener;
  const { address } = await listen((peer) => ((listener = peer), server));
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const [silent, idle, mesh] = [recorder(), recorder(), dialler()];
  mesh.dial(`127.0.0.1:${mute.address().port}`, silent);
  const wire = mesh.dial(address, idle);
  wire.send(chunk(1, 1));
  while (listener === undefined) await new Promise(setImmediate);

  for (let beat = 0; beat < 6; beat++) {
    vi.advanceTimersByTime(5_000);
    // Two whole turns of the event loop, in which loopback delivers the heartbeats.
    for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
  }
  expect(await silent.closed).toBe("the other end has fallen silent");
  expect([idle.reasons, idle.batches, server.reasons, server.batches.length]).toEqual([[], [], [], 1]);
});
