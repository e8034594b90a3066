import { expect, test, vi } from "vitest";
import { createReplay } from "../proto/gen/handover/session/v1/session_format.ts";
import { gate } from "../sdk/fixtures/probes.ts";
import { Stream } from "./stream.ts";

function attachingStream() {
  const forwarded = [];
  const attach = gate();
  const uplink = { calls: { start: () => attach.opened } };
  const table = { uplink, incarnation: "gateway", callBytes: 0, add: () => 1, repairSoon: vi.fn() };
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
  return { forwarded, replay, attach, table };
}

test("a stream forwards nothing past the frame that its Attach names, until that has been answered", () => {
  const { forwarded, replay } = attachingStream();
  replay(1, 3, true);
  expect(forwarded).toEqual([]);
  replay(2, 3, false);
  replay(3, 4, true);
  expect(forwarded).toEqual(["[1,3,", "[1,4,"]);
});

test("a stream attaches again if its object's new host was heard before the old one's answer", async () => {
  const { replay, attach, table } = attachingStream();
  replay(2, 3, true);
  replay(1, 3, false);
  attach.open();
  await attach.opened;
  expect(table.repairSoon).toHaveBeenCalledOnce();
});
