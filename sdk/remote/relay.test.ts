import { once } from "node:events";
import { createServer } from "node:http";
import { connect as dial } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseAddress } from "../../common/address.ts";
import { limits } from "../../common/limits.ts";
import { silentLog as log } from "../../common/log.ts";
import { balance, Coin, openShop, token } from "../../gateway/api/fixtures/shop.ts";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { connect } from "../index.ts";

const upTo = (count) => Array.from({ length: count }, (_, index) => index);

async function open() {
  const shop = await openShop();
  const apis = [await shop.addApi(), await shop.addApi()];
  const balancer = await balance(...apis.map(({ address }) => address));
  const fleet = await shop.caller(balancer.url);
  return { ...shop, apis, balancer, fleet, ann: await fleet.actor(shop.cart, "ann").create() };
}

test("a caller with a URL has what one with a sidecar has", async () => {
  const { fleet, cart, table, ann, host } = await open();
  const value = { map: new Map([[1n, new Date(5)]]), bytes: Buffer.from("hi"), coin: new Coin(), none: undefined };
  expect(await ann.request("echo", value)).toStrictEqual(value);
  const large = Buffer.alloc(limits.payloadBytes - 16, 7);
  const echoes = await Promise.all(upTo(3).map(() => ann.request("echo", large)));
  expect(echoes.map((echo) => large.equals(echo))).toEqual([true, true, true]);
  await expect(ann.request("throw")).rejects.toMatchObject({ code: "HandlerFailed", mayHaveRun: true });
  await expect(ann.send("missing")).rejects.toMatchObject({ code: "UnknownHandler", mayHaveRun: false });
  expect((await fleet.actor(cart, "ann").getOrCreate()).generation).toBe(ann.generation);
  expect(await fleet.list(cart)).toEqual(await host.list(cart));
  expect(await fleet.hosts()).toContainEqual(expect.objectContaining({ hostId: "h1" }));

  const spot = await fleet.create(table);
  await spot.reserve([ann]);
  expect(await fleet.listRooms(table, { where: { members: { max: Infinity } } })).toMatchObject([
    { id: spot.id, game: "go" },
  ]);
  await expect(fleet.listRooms("table", { where: { colour: 1 } })).rejects.toThrow('no field "colour"');
  await spot.destroy();
  expect(await spot.find()).toBeUndefined();
  await ann.destroy();
  await fleet.actor(cart, "ann").create();
  await expect(ann.request("items")).rejects.toMatchObject({ code: "StaleGeneration" });
});

test("unawaited calls keep their order through two gateways and a move, and close waits for them", async () => {
  const { fleet, ann, host, addHost, cart } = await open();
  const other = await addHost();
  let moved;
  for (const number of upTo(3_000)) {
    void ann[number % 7 < 4 ? "request" : "send"]("add", number);
    if (number % 5 === 0) await new Promise(setImmediate);
    if (number === 1_000) moved = host.relocate();
  }
  await fleet.close();
  expect(await moved).toMatchObject({ outcome: "Relocated", moved: 1 });
  expect(await other.actor(cart, "ann").request("items")).toEqual(upTo(3_000));
});

test("a slow object holds up no other, and a call that waits behind it keeps its deadline and its signal", async () => {
  const { fleet, cart, ann, release } = await open();
  const bob = await fleet.actor(cart, "bob").create();
  const held = ann.request("hold", "first");
  expect(await bob.request("id")).toBe("bob");
  const late = ann.request("add", "late", { timeoutMs: 50 });
  const aborted = ann.request("add", "aborted", { signal: AbortSignal.timeout(20) }).catch(({ code }) => code);
  await expect(late).rejects.toMatchObject({ code: "DeadlineExceeded", mayHaveRun: false });
  expect(await aborted).toBe("Aborted");
  release();
  await held;
  expect(await ann.request("items")).toEqual(["first"]);
});

test("when the connection breaks, a request is OutcomeUnknown and is not repeated, and a send runs once", async () => {
  const { ann, balancer, entered, release } = await open();
  const request = ann.request("hold", "request");
  const send = ann.send("add", "send");
  await entered;
  balancer.cut();
  await expect(request).rejects.toMatchObject({ code: "OutcomeUnknown", mayHaveRun: true });
  release();
  await send;
  expect(await ann.request("items")).toEqual(["request", "send"]);
});

test("a copy of a send that turns up after its sender has gone does not run again", async () => {
  const { ann, balancer, fleet, apis, host, cart } = await open();
  const stray = (balancer.swallowed = []);
  const send = ann.send("add", "once");
  await vi.waitUntil(() => Buffer.concat(stray).includes("once"), 30_000);
  balancer.swallowed = undefined;
  balancer.cut();
  await send;
  await fleet.close();
  // Time for the sender's last word, had it said one.
  await new Promise((resolve) => setTimeout(resolve, 200));
  const socket = dial(parseAddress(apis[0].address));
  socket.write(Buffer.concat(stray));
  expect(String(await once(socket, "data"))).toContain("200 OK");
  socket.destroy();
  expect(await host.actor(cart, "ann").request("items")).toEqual(["once"]);
});

test("calls wait for a gateway that is away, and say at their deadline that they did not run", async () => {
  const { addApi, caller, cart } = await openShop();
  const listen = `127.0.0.1:${await freePort()}`;
  const api = await addApi({ listen });
  const ann = await (await caller(api.url)).actor(cart, "ann").create();
  await api.close();
  await new Promise((resolve) => setTimeout(resolve, 20));
  const patient = Promise.all([ann.request("add", 1), ann.send("add", 2)]);
  await expect(ann.request("add", 3, { timeoutMs: 500 })).rejects.toMatchObject({
    code: "SidecarUnavailable",
    message: expect.stringContaining("ECONNREFUSED"),
    mayHaveRun: false,
  });
  await addApi({ listen });
  await patient;
  expect(await ann.request("items")).toEqual([1, 2]);
});

test("a URL and a token work as people give them, and a mistake is named without the token", async () => {
  const { addApi, caller } = await openShop();
  const { url, address } = await addApi();
  for (const typed of [`${url}/`, ` ${url}/v1/\n`, new URL(url)]) await caller(typed, { token: `${token}\n` });
  vi.stubEnv("HANDOVER_SOCKET", "");
  vi.stubEnv("HANDOVER_URL", url);
  vi.stubEnv("HANDOVER_TOKEN", token);
  await (await connect({ log })).close();
  vi.stubEnv("HANDOVER_TOKEN", "");

  const stranger = createServer((_request, response) => response.end("hello")).listen(0, "127.0.0.1");
  onTestFinished(() => void stranger.close());
  await once(stranger, "listening");
  for (const [options, code, cause] of [
    [{ url }, "Unauthenticated", "no token"],
    [{ url, token: `${token}-not` }, "Unauthenticated", "wrong"],
    [{ url, token: `${token}\nx: y` }, "Unauthenticated", "printable"],
    [{ url: address, token }, "InvalidArgument", "http://"],
    [{ url: `http://me:${token}@${address}`, token }, "InvalidArgument", "password"],
    [{ url, token, socket: "a.sock" }, "InvalidArgument", "either"],
    [{ url: `http://127.0.0.1:${stranger.address().port}`, token }, "InvalidArgument", "not the HTTP API"],
    [{ url: `http://127.0.0.1:${await freePort()}`, token, waitMs: 20 }, "SidecarUnavailable", "ECONNREFUSED"],
  ]) {
    const error = await connect({ ...options, log }).catch((caught) => caught);
    expect(error).toMatchObject({ code, message: expect.stringContaining(cause) });
    expect(error.stack).not.toContain(token);
  }
});

test("a token that is a function is asked each time", async () => {
  const { addApi, caller, cart } = await openShop();
  let current = token;
  const ann = await (await caller((await addApi()).url, { token: () => current })).actor(cart, "ann").create();
  current = "a-token-that-was-revoked";
  await expect(ann.send("add", 1)).rejects.toMatchObject({ code: "Unauthenticated", mayHaveRun: false });
  current = token;
  expect(await ann.request("add", 2)).toBe(1);
});
