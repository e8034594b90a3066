import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Cache } from "./cache.ts";

const object = (uid, resourceVersion, group = "x") => ({ metadata: { uid, resourceVersion }, group });
const page = (items, metadata) => ({ items, metadata });

test.each([
  ["an error", () => Promise.reject(new Error("reset"))],
  ["an expired version", async (emit) => emit("ERROR", { code: 410, message: "too old" })],
])("a watch goes on from its last version, and after %s a new list brings what was missed", async (_, fail) => {
  const lists = [
    page([object("a", "1")], { continue: "more" }),
    page([object("b", "2")], { resourceVersion: "2" }),
    page([object("b", "8", "y"), object("c", "3")], { resourceVersion: "9" }),
  ];
  const watches = [
    async (emit) => (emit("ADDED", object("c", "3")), emit("BOOKMARK", { metadata: { resourceVersion: "5" } })),
    fail,
    () => new Promise(() => {}),
  ];
  const api = { get: async () => lists.shift(), watch: vi.fn((_path, _query, _signal, emit) => watches.shift()(emit)) };
  const cache = new Cache({
    api,
    log: silentLog,
    path: "/things",
    reduce: (raw) => raw,
    groupOf: ({ group }) => group,
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const deleted = [];
  cache.follow(stop.signal, ({ metadata }, _previous, gone) => gone && deleted.push(metadata.uid));
  await cache.start(stop.signal);

  const versions = () => api.watch.mock.calls.map(([, query]) => query.resourceVersion);
  await expect.poll(versions).toEqual(["2", "5", "9"]);
  expect(deleted).toEqual(["a"]);
  expect([cache.inGroup("x"), cache.inGroup("y")]).toEqual([[object("c", "3")], [object("b", "8", "y")]]);
});
