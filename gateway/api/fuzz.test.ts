import fc from "fast-check";
import { expect, test } from "vitest";
import { HandoverError } from "../../common/error.ts";
import { encodeFramed } from "../../proto/format/index.ts";
import { createControl } from "../../proto/gen/handover/app/v1/app_format.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { systemHandlers } from "../../sdk/core/feature.ts";
import { plainCodec } from "../../sdk/codec/index.ts";
import { httpPost } from "../../sdk/remote/http-post.ts";
import { callsRoute, controlRoute } from "../../sdk/remote/routes.ts";
import { openShop, post, token } from "./fixtures/shop.ts";
import { readJson } from "./json-body.ts";
import { operations } from "./operations.ts";
import { readQuestions } from "./relayed.ts";

const seed = 16;
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255), fc.boolean()), { maxLength: 4 });
const edited = (bytes, changes) =>
  Buffer.from(
    changes.reduce((all, [at, byte, cuts]) => all.toSpliced(at % (all.length + 1), Number(cuts), byte), [...bytes]),
  );
const framed = (route, questions) => Buffer.concat(questions.flatMap((each) => encodeFramed(route.question, each)));

function outcome(read) {
  try {
    return { value: read() };
  } catch (caught) {
    expect(caught).toBeInstanceOf(HandoverError);
    return { refusal: caught.message };
  }
}

function relay(url, route, questions) {
  const answers = [];
  return new Promise((resolve) =>
    httpPost(url, () => token)(route, questions, {
      answered: (each) => answers.push(each),
      ended: (error) => resolve(error ?? answers),
    }),
  );
}

test("damaged JSON is read as JSON.parse reads it, or refused with a cause", () => {
  const property = fc.property(fc.json({ stringUnit: "binary" }), edits, (json, changes) => {
    const bytes = edited(Buffer.from(json), changes);
    const { value, refusal } = outcome(() => readJson(bytes, "it"));
    if (refusal === undefined) expect(value).toEqual(JSON.parse(new TextDecoder().decode(bytes)));
    else if (changes.length === 0) expect(refusal).toContain("too large for JavaScript");
  });
  fc.assert(property, { seed, numRuns: 5_000 });
});

test("brackets and digits in a string count for nothing", () => {
  const text = fc
    .array(fc.constantFrom('"', "\\", "[".repeat(501), "9".repeat(20), "1e999"))
    .map((parts) => parts.join(""));
  const property = fc.property(fc.array(text), (texts) => {
    expect(readJson(Buffer.from(JSON.stringify(texts)), "it")).toEqual(texts);
  });
  fc.assert(property, { seed, numRuns: 500 });
});

test("a damaged relay body is read whole, or refused with a cause", () => {
  const calls = fc.array(
    fc.record({ key: fc.string(), handler: fc.string(), payload: fc.uint8Array(), sequence: fc.nat() }),
  );
  const property = fc.property(calls, edits, (fields, changes) => {
    const body = edited(
      framed(
        callsRoute,
        fields.map((each) => createCall(each)),
      ),
      changes,
    );
    const { value } = outcome(() => readQuestions(callsRoute, body));
    if (changes.length === 0) expect(value).toHaveLength(fields.length);
    outcome(() => readQuestions(controlRoute, body));
  });
  fc.assert(property, { seed, numRuns: 3_000 });
});

test("whatever its fields hold, a call is answered, is never Internal, and harms no other object", async () => {
  const { addApi, host, cart, log } = await openShop();
  const { url } = await addApi();
  const bystander = await host.actor(cart, "bystander").create("tea");
  const likely = (...values) => fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...values) }, fc.jsonValue());
  const fields = {
    actor: likely("cart", "cart", "table", undefined),
    spot: likely(undefined, undefined, "table"),
    type: likely("cart"),
    id: likely("a", "b", ""),
    generation: likely(undefined, undefined, 1, -1, 0.5),
    timeoutMs: likely(undefined, 1_000, -1, 2 ** 32),
    handler: likely("add", "echo", "id", "$left", "toString"),
    party: likely([], [{ type: "cart", id: "a" }], [null], [{ type: "cart" }]),
  };
  const requests = fc.constantFrom(...Object.keys(operations)).chain((name) => {
    const known = Object.keys(operations[name].fields).map((field) => [field, fields[field] ?? likely(undefined)]);
    return fc.tuple(fc.constant(name), fc.record(Object.fromEntries(known)));
  });
  const codes = new Set();
  for (const [name, body] of fc.sample(requests, { seed, numRuns: 600 }))
    codes.add((await post(url, name, body))[1].error?.code);

  const number = fc.oneof({ weight: 8, arbitrary: fc.constant(0) }, fc.nat(3), fc.double());
  const call = fc.record({
    key: fc.constantFrom("cart/a", "cart/b", "table/a", "cart", "/", "cart/"),
    handler: fc.constantFrom("add", "", "$create", "$find", "$destroy", "$reserve", "$forget"),
    payload: fc.oneof(
      fc.uint8Array(),
      fc.jsonValue().map((value) => plainCodec.encode(value, "it")),
    ),
    sender: fc.constantFrom("", "a".repeat(20), "#"),
    timeoutMs: fc.constantFrom(0, 1_000, 1_000),
    toSpot: fc.boolean(),
    origin: fc.nat(),
    generation: number,
    sequence: number,
    after: number,
  });
  const answers = await relay(
    url,
    callsRoute,
    fc.sample(call, { seed, numRuns: 1_500 }).map((each) => createCall(each)),
  );
  expect(answers).toHaveLength(1_500);
  for (const { failure } of answers) codes.add(failure?.code);

  expect([...codes]).toEqual(expect.arrayContaining([undefined, "InvalidArgument", "UnknownHandler", "WrongType"]));
  expect(codes).not.toContain("Internal");
  expect(log.lines.filter(({ level }) => level === "error")).toEqual([]);
  expect(await bystander.request("items")).toEqual(["tea"]);
});

test("the relay reaches no system handler but those of a reference, and no operation on the gateway's host", async () => {
  const { addApi, host, cart } = await openShop();
  const { url } = await addApi();
  await host.actor(cart, "ann").create();
  const hidden = [...systemHandlers.keys()].filter(
    (name) => !/^\$(create|getOrCreate|find|destroy|reserve)$/.test(name),
  );
  expect(hidden.length).toBeGreaterThan(5);
  const calls = hidden.map((handler) => createCall({ key: "cart/ann", handler, timeoutMs: 5_000 }));
  expect((await relay(url, callsRoute, calls)).map(({ failure }) => failure.message)).toEqual(
    hidden.map((name) => `no type has the handler "${name}"`),
  );
  const controls = ["shutdown", "relocate", "terminate", "resume", "status"].map((name) =>
    createControl({ request: { case: name, value: {} } }),
  );
  const codes = (await relay(url, controlRoute, controls)).map(({ response }) => response.value.code);
  expect(codes).toEqual(Array(5).fill("InvalidArgument"));
});
