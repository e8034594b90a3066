import { once } from "node:events";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { connect as dial } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAddress } from "../../common/address.ts";
import { errorCodes } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { encodeFramed } from "../../proto/format/index.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { callsRoute } from "../../sdk/remote/routes.ts";
import { openShop, post, token } from "./fixtures/shop.ts";
import { operations } from "./operations.ts";
import { statusOf } from "./statuses.ts";

const ann = { actor: "cart", id: "ann" };
const bearer = (text) => ({ authorization: `Bearer ${text}` });
const failed = (status, code, cause = "", mayHaveRun = false) => [
  status,
  { error: { code, message: expect.stringContaining(cause), mayHaveRun } },
];

async function open(options = {}) {
  const shop = await openShop();
  const api = await shop.addApi(options);
  const call = (operation, body = {}, headers?) => post(api.url, operation, body, headers);
  const metric = async (name) => (await api.registry.getSingleMetric(name).get()).values;
  const underWay = async () => (await metric("handover_api_calls_under_way"))[0].value;
  const socket = () => {
    const made = dial(parseAddress(api.address)).on("error", () => {});
    onTestFinished(() => void made.destroy());
    return made;
  };
  return { ...shop, api, call, metric, underWay, socket };
}

test("JSON does all that a plain caller can", async () => {
  const { call, metric } = await open();
  expect(await call("find", ann)).toEqual(failed(404, "NotFound", "cart/ann"));
  const [, made] = await call("create", { ...ann, args: "tea" });
  expect(made).toEqual({ type: "cart", id: "ann", generation: expect.any(Number) });
  expect(await call("create", ann)).toEqual(failed(409, "AlreadyExists"));
  expect(await call("getOrCreate", { ...ann, args: "ignored" })).toEqual([200, made]);
  expect(await call("find/?unused", { ...ann, generation: null })).toEqual([200, made]);
  expect(await call("send", { ...ann, handler: "add", payload: null })).toEqual([200, {}]);
  const pinned = { ...ann, generation: made.generation, handler: "items" };
  expect(await call("request", pinned)).toEqual([200, { reply: ["tea", null] }]);
  expect(await call("request", { ...ann, handler: "echo" })).toEqual([200, {}]);

  const [, { id }] = await call("create", { spot: "table" });
  const party = (...ids) => ({ spot: "table", id, party: ids.map((each) => ({ type: "cart", id: each })) });
  expect(await call("reserve", party("a", "b"))).toEqual([200, {}]);
  expect(await call("reserve", party("c"))).toEqual(failed(409, "SpotFull"));

  const rooms = [{ id, members: 0, maxMembers: 2, locked: false, game: "go" }];
  expect(await call("listRooms", { type: "table", where: { game: "go", id }, orderBy: "-members" })).toEqual([
    200,
    { rooms },
  ]);
  expect(await call("listRooms", { type: "table", where: { colour: 1 } })).toEqual(failed(400, "InvalidArgument"));

  await call("create", { actor: "cart", id: "bob" });
  const [, { objects, cursor }] = await call("list", { type: "cart", limit: 1 });
  expect(objects).toEqual([{ ...made, hostId: "h1" }]);
  expect((await call("list", { type: "cart", cursor }))[1]).toEqual({
    objects: [expect.objectContaining({ id: "bob" })],
  });
  expect((await call("hosts", ""))[1].hosts).toContainEqual(
    expect.objectContaining({ hostId: "h1", state: "Serving" }),
  );

  expect(await call("destroy", ann)).toEqual([200, {}]);
  await call("create", ann);
  expect(await call("request", pinned)).toEqual(failed(410, "StaleGeneration"));
  expect(await metric("handover_api_calls_total")).toEqual(
    expect.arrayContaining([
      { labels: { operation: "create", code: "OK" }, value: 4 },
      { labels: { operation: "create", code: "AlreadyExists" }, value: 1 },
    ]),
  );
});

test("ids and payloads stay the text that they were", async () => {
  const { call } = await open();
  for (const id of ["..", "a/b?c#d", "%2F", " \n\0", "__proto__", "😀é", "$find"]) {
    await call("create", { actor: "cart", id });
    expect(await call("request", { actor: "cart", id, handler: "id" })).toEqual([200, { reply: id }]);
  }
  const payload = JSON.parse(
    '{"__proto__":{"a":1},"b":["\\ud800\\\\","\\"[[9007199254740993",1e300,9007199254740991]}',
  );
  expect(JSON.stringify(await call("request", { ...ann, handler: "echo", payload }))).toBe(
    JSON.stringify([200, { reply: payload }]),
  );
});

test("a bad call gets its cause, and no system handler runs", async () => {
  const { call, api } = await open();
  await call("create", { ...ann, args: "tea" });
  const echo = (payload) => `{"actor":"cart","id":"ann","handler":"echo","payload":${payload}}`;
  for (const [body, ...expected] of [
    ["{", 400, "InvalidArgument", "not JSON"],
    [Buffer.from([0x22, 0xff, 0x22]), 400, "InvalidArgument", "UTF-8"],
    ["[]", 400, "InvalidArgument", "a JSON object"],
    [ann, 400, "InvalidArgument", "`handler` is missing"],
    [{ ...ann, handler: "add", timeout: 1 }, 400, "InvalidArgument", '"timeout" is not a field'],
    ['{"__proto__":1}', 400, "InvalidArgument", "is not a field"],
    [{ ...ann, id: 42 }, 400, "InvalidArgument", "`id` must be a JSON string"],
    [{ ...ann, id: "x".repeat(256), handler: "add" }, 400, "InvalidArgument", "256 bytes"],
    [{ ...ann, spot: "table" }, 400, "InvalidArgument", "either"],
    [{ ...ann, handler: "add", timeoutMs: 0 }, 400, "InvalidArgument", "timeoutMs"],
    [{ spot: "cart", id: "ann", handler: "add" }, 400, "WrongType"],
    [{ ...ann, actor: "kart", handler: "add" }, 404, "UnknownType", "kart"],
    [{ ...ann, handler: "constructor" }, 404, "UnknownHandler"],
    [{ ...ann, handler: "$destroy" }, 404, "UnknownHandler"],
    [{ ...ann, handler: "refuse" }, 422, "Refused", "sold out"],
    [{ ...ann, handler: "throw" }, 500, "HandlerFailed", "a bug", true],
    [echo("-9007199254740993"), 400, "InvalidArgument", "as a string"],
    [echo("1e999"), 400, "InvalidArgument", "too large"],
    [echo("[".repeat(1e6)), 400, "InvalidArgument", "nested"],
    [echo(`[${"0,".repeat(limits.apiJsonValues)}0]`), 413, "PayloadTooLarge", "values"],
    [echo(`"${"x".repeat(limits.payloadBytes)}"`), 413, "PayloadTooLarge", "the payload"],
    [" ".repeat(limits.apiBodyBytes + 1), 413, "PayloadTooLarge", "the body"],
  ]) {
    expect(await call("request", body)).toEqual(failed(...expected));
  }
  expect(await call("send", { ...ann, handler: "$destroy" })).toEqual(failed(404, "UnknownHandler"));
  expect(await call("constructor")).toEqual(failed(404, "InvalidArgument", "/v1/request"));
  expect((await fetch(`${api.url}/v1/hosts`, { headers: bearer(token) })).status).toBe(405);
  expect(await call("request", { ...ann, handler: "items" })).toEqual([200, { reply: ["tea"] }]);
});

test("a reply that JSON cannot carry is an error that says where, and that the handler has run", async () => {
  const { call } = await open();
  await call("create", ann);
  const causes = {
    map: "reply.stock is a Map",
    date: "reply[0] is a Date",
    bytes: "reply is a Buffer",
    coin: "Coin",
    nan: "reply is NaN",
    bigint: "reply is a bigint",
    hole: "reply[0] is undefined",
    cycle: "cycle",
  };
  for (const [payload, cause] of Object.entries(causes))
    expect(await call("request", { ...ann, handler: "odd", payload })).toEqual(
      failed(500, "NotSerializable", cause, true),
    );
  expect(await call("request", { ...ann, handler: "odd", payload: "endless" })).toEqual(
    failed(500, "PayloadTooLarge", "as JSON", true),
  );
});

test("a send is answered before its turn, and a request that runs out of time says that it may run", async () => {
  const { call, release } = await open();
  await call("create", ann);
  expect(await call("send", { ...ann, handler: "hold", payload: 1 })).toEqual([200, {}]);
  const late = await call("request", { ...ann, handler: "add", payload: 2, timeoutMs: 200 });
  expect(late).toEqual(failed(504, "DeadlineExceeded", "", true));
  release();
  expect(await call("request", { ...ann, handler: "items" })).toEqual([200, { reply: [1, 2] }]);
});

test("a missing or wrong token is named, runs nothing, and is neither quoted nor logged", async () => {
  const { call, log, api } = await open();
  const wrong = `${token}-not`;
  for (const operation of ["create", "relay/calls", "nothing"]) {
    expect(await call(operation, ann, {})).toEqual(failed(401, "Unauthenticated", "missing"));
    expect(await call(operation, ann, { authorization: token })).toEqual(failed(401, "Unauthenticated", "Bearer"));
    const refusal = await call(operation, ann, bearer(wrong));
    expect(refusal).toEqual(failed(401, "Unauthenticated", "wrong"));
    expect(JSON.stringify([refusal, log.lines, await api.registry.metrics()])).not.toContain(token);
  }
  expect(await call("find", ann, { authorization: `bearer  ${token}` })).toEqual(failed(404, "NotFound"));
});

test("a connection gets one refusal, however many requests it has written", async () => {
  const { socket, metric } = await open();
  const stranger = socket().resume();
  stranger.write("GET / HTTP/1.1\r\nhost: a\r\n\r\n".repeat(1_000));
  await new Promise((resolve) => stranger.on("close", resolve));
  expect(await metric("handover_api_calls_total")).toEqual([
    { labels: { operation: "unknown", code: "Unauthenticated" }, value: 1 },
  ]);
});

test("the API does not start without a good token", async () => {
  const { addApi, folder } = await openShop();
  await expect(addApi({ token: undefined })).rejects.toThrow("set HANDOVER_TOKEN");
  await expect(addApi({ token: "short" })).rejects.toThrow("16 to 1,024");
  await expect(addApi({ token: undefined, tokenFile: join(folder, "none") })).rejects.toThrow("missing or empty");
});

test("tokens follow their folder, so one is replaced with no gap", async () => {
  const { addApi, folder } = await openShop();
  const tokenFile = join(folder, "secret");
  const [next, other] = ["the-token-that-comes-next", "https://not.a.token.example"];
  await mkdir(tokenFile);
  await writeFile(join(tokenFile, "token"), `${token}\r\n`);
  await writeFile(join(tokenFile, "url"), other);
  const { url } = await addApi({ token: undefined, tokenFile });
  const statuses = () =>
    Promise.all([token, next, other].map(async (each) => (await post(url, "hosts", {}, bearer(each)))[0]));
  expect(await statuses()).toEqual([200, 401, 401]);
  await writeFile(join(tokenFile, "token-next"), next);
  await expect.poll(statuses).toEqual([200, 200, 401]);
  await rm(join(tokenFile, "token"));
  await expect.poll(statuses).toEqual([401, 200, 401]);
});

test("connections with no token make way for each other, and not for one that has shown it", async () => {
  const { call, socket, entered, release } = await open();
  await call("create", ann);
  const held = call("request", { ...ann, handler: "hold" });
  await entered;
  const oldest = socket().resume();
  await once(oldest, "connect");
  const dropped = once(oldest, "close");
  for (let count = 0; count < limits.apiStrangers; count++) await once(socket(), "connect");
  await dropped;
  expect((await call("hosts"))[0]).toBe(200);
  release();
  expect(await held).toEqual([200, { reply: 1 }]);
});

test("past its limit of calls the API refuses, and a caller that hangs up gives its room back", async () => {
  const { call, api, underWay } = await open();
  await call("create", ann);
  const hold = encodeFramed(callsRoute.question, createCall({ key: "cart/ann", handler: "hold", timeoutMs: 60_000 }));
  const body = Buffer.concat(Array(limits.apiCalls).fill(Buffer.concat(hold)));
  const hangUp = new AbortController();
  fetch(api.url + callsRoute.path, { method: "POST", headers: bearer(token), body, signal: hangUp.signal }).catch(
    () => {},
  );
  await expect.poll(underWay).toBe(limits.apiCalls);
  expect(await call("hosts")).toEqual(failed(429, "Overloaded", "calls under way"));
  hangUp.abort();
  await expect.poll(underWay).toBe(0);
  expect((await call("hosts"))[0]).toBe(200);
});

test("past its limit of bytes the API refuses, until the unfinished bodies are gone", async () => {
  const { call, socket } = await open();
  const part = Buffer.alloc(8 * 2 ** 20, " ");
  const head = `POST /v1/hosts HTTP/1.1\r\nhost: a\r\nauthorization: Bearer ${token}\r\nexpect: 100-continue`;
  const slow = Array.from({ length: limits.apiBytes / part.length }, socket);
  for (const each of slow) each.write(`${head}\r\ncontent-length: ${part.length}\r\n\r\n`);
  await Promise.all(slow.map((each) => once(each, "data")));
  expect(await call("hosts", "{}")).toEqual(failed(429, "Overloaded", "bytes under way"));
  for (const each of slow) each.destroy();
  await expect.poll(async () => (await call("hosts", Buffer.concat([part, Buffer.from("{}")])))[0]).toBe(200);
});

test("a terminating API takes no new connection, and finishes its calls", async () => {
  const { call, api, entered, release, socket } = await open({ drainDelayMs: 0 });
  await call("create", ann);
  const held = call("request", { ...ann, handler: "hold" });
  await entered;
  const stopped = api.terminate();
  const dialled = () => {
    const made = socket();
    return once(made, "connect").then(
      () => void made.destroy(),
      ({ code }) => code,
    );
  };
  await expect.poll(dialled).toBe("ECONNREFUSED");
  release();
  expect(await held).toEqual([200, { reply: 1 }]);
  await stopped;
});

test("a request that the gateway's end cuts short is OutcomeUnknown", async () => {
  const { call, api, entered } = await open();
  await call("create", ann);
  const held = call("request", { ...ann, handler: "hold" });
  await entered;
  await api.close();
  expect(await held).toEqual(failed(502, "OutcomeUnknown", "", true));
});

test("no call that may have run gets a status that invites a repeat", () => {
  const statuses = Object.keys(errorCodes).map((code) => statusOf({ code, message: "", mayHaveRun: true }));
  expect(new Set(statuses)).toEqual(new Set([500, 502, 504]));
});

test("the API's page has every operation with its fields, and the statuses as they are", async () => {
  const page = await readFile(new URL("../../docs/http-api.md", import.meta.url), "utf8");
  const words = (text) => Array.from(text.matchAll(/`(\w+)`/g), ([, word]) => word);
  const target = ["actor", "spot", "id", "generation", "timeoutMs"];
  const rows = [...page.matchAll(/^\| `\/v1\/(\w+)` +\|(.*?)\|/gm)];
  expect(rows.map(([, name, cell]) => [name, new Set(words(cell))])).toEqual(
    Object.entries(operations).map(([name, { fields }]) => [
      name,
      new Set(Object.keys(fields).filter((field) => !target.includes(field))),
    ]),
  );
  const listed = [...page.matchAll(/^\| (\d{3}) +\|(.*?)\|/gm)].flatMap(([, status, cell]) =>
    words(cell).map((code) => [code, Number(status)]),
  );
  const special = Object.keys(errorCodes).map((code) => [code, statusOf({ code, message: "" })]);
  expect(Object.fromEntries(listed.filter(([, status]) => status !== 500))).toEqual(
    Object.fromEntries(special.filter(([, status]) => status !== 500)),
  );
});
