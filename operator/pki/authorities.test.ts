import { afterEach, expect, test, vi } from "vitest";
import { ApiError } from "../kube/api.ts";
import { ensureAuthorities, trustedBy } from "./authorities.ts";

const hourMs = 3_600_000;
afterEach(() => vi.useRealTimers());

function scene() {
  vi.useFakeTimers({ toFake: ["Date"] });
  const state = { secret: undefined };
  const write = async (_, { metadata, stringData }) => {
    if (metadata.resourceVersion !== state.secret?.metadata.resourceVersion) throw new ApiError(409, "conflict");
    const data = Object.fromEntries(Object.entries(stringData).map(([key, value]) => [key, btoa(value)]));
    state.secret = { metadata: { name: "ca", resourceVersion: `${metadata.resourceVersion}+` }, data };
  };
  const api = {
    get: async () => state.secret ?? Promise.reject(new ApiError(404, "none")),
    create: write,
    patch: write,
  };
  const ensure = (afterMs, settings = {}, known?) => {
    vi.advanceTimersByTime(afterMs);
    return ensureAuthorities({ api, rotateEveryMs: 100 * hourMs, lifetimeMs: 24 * hourMs, ...settings }, known);
  };
  return { state, ensure };
}

test("replicas agree, and however late a rotation comes, old and new certificates trust each other", async () => {
  const { ensure } = scene();
  const [first, twin] = await Promise.all([ensure(0), ensure(0)]);
  expect(twin).toEqual(first);
  expect(await ensure(99 * hourMs)).toEqual(first);
  const second = await ensure(1000 * hourMs);
  expect(second.current).not.toEqual(first.current);
  expect(trustedBy(first)).toContain(second.current.certificate);
  expect(trustedBy(second)).toContain(first.current.certificate);
  expect(trustedBy(await ensure(100 * hourMs))).not.toContain(first.current.certificate);
});

test("shorter settings do not outrun sidecars that renew on the old ones", async () => {
  const { ensure } = scene();
  await ensure(0);
  const short = { rotateEveryMs: hourMs, lifetimeMs: hourMs };
  const second = await ensure(hourMs, short);
  expect(await ensure(23 * hourMs, short)).toEqual(second);
  expect(await ensure(hourMs, short)).not.toEqual(second);
});

test("a deleted Secret is written back, and a damaged one is not replaced", async () => {
  const { state, ensure } = scene();
  const first = await ensure(0);
  state.secret = undefined;
  await ensure(0, {}, first);
  expect(await ensure(0)).toEqual(first);
  state.secret.data = {};
  await expect(ensure(0)).rejects.toThrow("the Secret ca holds no authorities.json");
});

test("the Secret keeps the format of 0.1.0", async () => {
  const { state, ensure } = scene();
  vi.setSystemTime(new Date("2027-01-01T00:00:00Z"));
  const stored =
    '{"version":1,"rotatedAt":"2027-01-01T00:00:00.000Z","lifetimeMs":5,"holdMs":720000000,"previous":"A",' +
    '"current":{"certificate":"B","privateKey":"b"},"next":{"certificate":"C","privateKey":"c"}}';
  state.secret = { metadata: { name: "ca", resourceVersion: "1" }, data: { "authorities.json": btoa(stored) } };
  expect(trustedBy(await ensure(199 * hourMs))).toBe("ABC");

  await ensure(hourMs);
  expect(atob(state.secret.data["authorities.json"]).replace(/-----BEGIN[^"]+/g, "PEM")).toBe(
    '{"version":1,"rotatedAt":"2027-01-09T08:00:00.000Z","lifetimeMs":86400000,"holdMs":5,"previous":"B",' +
      '"current":{"certificate":"C","privateKey":"c"},"next":{"certificate":"PEM","privateKey":"PEM"}}',
  );
});
