import { expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { encode } from "../../proto/format/index.ts";
import { LinkRequestFormat } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import { FakeClock } from "../../sdk/testing/fake-clock.ts";
import { Scheduler } from "../scheduler.ts";
import { MeshLink } from "./link.ts";

function newLink() {
  const heard = [];
  const written = [];
  const link = new MeshLink(
    "peer",
    new Scheduler({ now: () => 0, after: () => () => {}, defer: () => {} }),
    (_, { body }) => heard.push(body),
  );
  const connect = () => link.attach((batch) => written.push(batch));
  const deliverTo = (other) => {
    link.flush();
    for (const batch of written.splice(0)) other.link.receive(batch);
  };
  connect();
  return { link, heard, written, connect, deliverTo };
}
const route = (key) => ({ case: "route", value: { key } });

test("a new stream repeats what was not acknowledged, and the peer hears each frame once", () => {
  const [a, b] = [newLink(), newLink()];
  a.link.send(route("1"));
  a.deliverTo(b);
  a.link.send(route("2"));
  a.link.flush();
  a.written.length = 0;
  a.connect();
  a.link.send(route("3"));
  a.deliverTo(b);
  expect(b.heard.map(({ value }) => value.key)).toEqual(["1", "2", "3"]);
  expect(a.link.isCaughtUp).toBe(false);
  b.deliverTo(a);
  expect(a.link.isCaughtUp).toBe(true);
});

test("an acknowledgement never overtakes a frame that was sent before it", () => {
  const [a, b] = [newLink(), newLink()];
  a.link.send(route("call"));
  a.deliverTo(b);
  b.link.send(route("large"), 2 ** 21);
  b.link.send(route("refusal"));
  b.link.flush();
  expect(b.written.map(({ acknowledged }) => acknowledged)).toEqual([0, 1]);
});

test("a call and a small move wait for one window of a large move, and not for all of it", () => {
  const [a, b] = [newLink(), newLink()];
  a.link.transfer("large", [new Uint8Array(32 * 2 ** 20)]);
  a.link.transfer("small", [new Uint8Array(10)]);
  a.link.send(route("call"));
  for (let round = 0; round < 2; round++) {
    a.deliverTo(b);
    b.deliverTo(a);
  }
  const window = limits.transferWindowBytes / limits.chunkBytes;
  expect(b.heard.findIndex(({ value }) => value.key === "call")).toBe(window);
  expect(b.heard.findIndex(({ value }) => value.move === "small")).toBe(window + 2);
});

test("a gap, or an acknowledgement of what was never sent, is refused", () => {
  const { link } = newLink();
  expect(() => link.receive({ first: 2, frames: [], acknowledged: 0 })).toThrow("missing");
  expect(() => link.receive({ first: 1, frames: [], acknowledged: 1 })).toThrow("unsent");
});

test("a link to its own host acknowledges no call before its refusal, when one flush takes several batches", () => {
  const clock = new FakeClock();
  const seen = [];
  const link = new MeshLink("self", new Scheduler(clock), (_, { body }) => {
    if (body.case === "call") link.send({ case: "refused", value: { id: body.value.id } });
    else seen.push(`refused ${body.value.id}`);
  });
  link.attach((batch) => link.receive(batch));
  for (const id of [1, 2])
    link.send({ case: "call", value: { id } }, 2 ** 20, { acknowledged: () => seen.push(`acknowledged ${id}`) });
  while (clock.runDue());
  expect(seen).toEqual(["refused 1", "refused 2", "acknowledged 1", "acknowledged 2"]);
});

const failure = { code: "HandlerFailed", message: "가".repeat(16_000) };
test.each([
  { case: "result", value: { failure } },
  { case: "route", value: { failure } },
  { case: "restored", value: { failures: { 0: failure } } },
  { case: "moved", value: { keys: Array(200).fill("가".repeat(80)) } },
  { case: "offer", value: { joining: { payload: new Uint8Array(48_000) } } },
])("many large frames of the kind $case make no batch past the limit, which would be sent again for ever", (body) => {
  const { link, written } = newLink();
  for (let count = 0; count < 800; count++) link.send(body);
  link.flush();
  const sizes = written.map((batch) => encode(LinkRequestFormat, batch).length);
  expect(Math.max(...sizes)).toBeLessThan(limits.meshBatchBytes);
});
