import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Differ } from "./differ.ts";
import { Feed } from "./fixtures/feed.ts";
import { noViewJson, noViewUpdate, viewJson } from "./updates.ts";

const { updates } = JSON.parse(readFileSync(new URL("../../docs/client-protocol-vectors.json", import.meta.url)));
const hex = (bytes) => Buffer.from(bytes).toString("hex");
const parsed = (bytes) => JSON.parse(Buffer.from(bytes));

test("the published updates are what a room writes, and a client reads them back", () => {
  const room = { type: "r", id: "1" };
  const differ = new Differ({ fields: new Map([["x", 0.1]]), others: 0 });
  const feed = new Feed(room);
  for (const { name, binary, json } of updates) {
    if (json?.view === undefined) {
      const failed = json ? room : undefined;
      expect([hex(noViewUpdate(failed)), parsed(noViewJson(failed))], name).toEqual([binary, json]);
      continue;
    }
    const { tick, time, input, view: plain } = json;
    const view = { ...plain, ships: new Map(Object.entries(plain.ships)) };
    if (plain.tags) Object.assign(view, { tags: new Set(plain.tags), raw: Uint8Array.of(255) });
    differ.beginPass();
    expect(hex(feed.show(differ, view, { tick, time, input })), name).toBe(binary);
    expect(parsed(viewJson(room, differ.precision, feed.shadow, { tick, time, input })), name).toEqual(json);
    expect(feed.copy, name).toMatchObject({ tick, time, input, view });
  }
});
