import { expect, test } from "vitest";
import { createReplay } from "../proto/gen/handover/session/v1/session_format.ts";
import { Stream } from "./stream.ts";

function attachingStream() {
  const forwarded = [];
  const uplink = { calls: { start: () => new Promise(() => {}) } };
  const table = { uplink, incarnation: "gateway", callBytes: 0, add: () => 1 };
  const client = {
    lagsInViews: () => false,
    takeSeat: () => true,
    say() {},
    write: (head) => forwarded.push(head),
  };
  const name = { key: "racer/1", toSpot: false, secret: "secret" };
  const stream = new Stream(table, client, 1, name, { received: 2, attempt: 1, accepted: 0 });
  stream.catchUp();
  const replay = (epoch, number, unasked) =>
    stream.onReplay(`host${epoch}`, createReplay({ epoch, numbers: [number], texts: [Buffer.of()], unasked }));
  return { forwarded, replay };
}

test("a stream forwards nothing past the frame that its Attach names, until that has been answered", () => {
  const { forwarded, replay } = attachingStream();
  replay(1, 3, true);
  expect(forwarded).toEqual([]);
  replay(2, 3, false);
  replay(3, 4, true);
  expect(forwarded).toEqual(["[1,3,", "[1,4,"]);
});
