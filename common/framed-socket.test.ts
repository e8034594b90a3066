import { create, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as turn } from "node:timers/promises";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { NoticeFormat } from "../proto/gen/handover/model/v1/model_format.ts";
import { NoticeSchema } from "../proto/gen/handover/model/v1/model_pb.ts";
import { recorder } from "./fixtures/recorder.ts";
import { dialFramed, listenFramed } from "./framed-socket.ts";
import { limits } from "./limits.ts";

let path;
beforeEach(() => {
  const directory = mkdtempSync(join(tmpdir(), "framed-"));
  path = join(directory, "s");
  return () => rmSync(directory, { recursive: true });
});

const notice = (incarnation, payload = new Uint8Array()) => create(NoticeSchema, { incarnation, payload });
const notices = { out: NoticeFormat, in: NoticeFormat, batchBytes: limits.appBatchBytes };
const names = (end) => end.batches.map((batch) => batch.incarnation);
const echo = (peer) => ({ send: (batch) => peer.send(batch), close() {} });

async function listen(accept, options) {
  const listener = await listenFramed(path, notices, accept, options);
  onTestFinished(() => listener.close());
  return listener;
}

function dial(to = path) {
  const got = recorder();
  return { got, wire: dialFramed(to, notices, got) };
}

function header(length) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(length);
  return bytes;
}

test("batches arrive whole and in order however the bytes are cut", async () => {
  let got;
  await listen(() => got);
  const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.asyncProperty(fc.array(fc.string({ maxLength: 60 })), cuts, async (texts, sizes) => {
    got = recorder();
    const bodies = texts.map((text) => toBinary(NoticeSchema, notice(text)));
    const bytes = Buffer.concat(bodies.flatMap((body) => [header(body.length), body]));
    const socket = connect(path);
    await once(socket, "connect");
    for (let at = 0, cut = 0; at < bytes.length; await turn()) {
      socket.write(bytes.subarray(at, (at += sizes[cut++ % sizes.length])));
    }
    socket.end();
    await got.closed;
    expect(names(got)).toEqual(texts);
  });
  await fc.assert(property, { seed: 1 });
});

test("a listener reads small batches into memory that they share", async () => {
  const got = recorder();
  await listen(() => got);
  const { wire } = dial();
  for (let sent = 1; sent <= 3; sent++) {
    wire.send(notice("n", new Uint8Array(10)));
    while (got.batches.length < sent) await turn();
  }
  wire.close("done");
  expect(new Set(got.batches.map(({ payload }) => payload.buffer)).size).toBe(1);
});

test("close flushes a 128 MiB batch, and is not echoed to the end that closed", async () => {
  const server = recorder();
  await listen(() => server);
  const { got, wire } = dial();
  const payload = new Uint8Array(limits.stateBytes).fill(7);
  wire.send(notice("large", payload));
  wire.send(notice("last"));
  wire.close("done");
  wire.send(notice("too late"));
  await server.closed;
  expect(names(server)).toEqual(["large", "last"]);
  expect(Buffer.compare(server.batches[0].payload, payload)).toBe(0);
  expect(got.reasons).toEqual([]);
});

test("a batch is in the kernel when send returns, so it outlives a process that is killed at once", async () => {
  const server = recorder();
  await listen((peer) => (peer.send(notice("go")), server));
  const script = `
    import { dialFramed } from ${JSON.stringify(new URL("framed-socket.ts", import.meta.url))};
    import { NoticeFormat } from ${JSON.stringify(new URL("../proto/gen/handover/model/v1/model_format.ts", import.meta.url))};
    const wire = dialFramed(process.argv[1], { out: NoticeFormat, in: NoticeFormat, batchBytes: 100 }, {
      send(go) { wire.send(go); wire.send(go); process.kill(process.pid, "SIGKILL"); },
    });`;
  spawn(process.execPath, ["--input-type=module", "-e", script, path], { stdio: "inherit" });
  await server.closed;
  expect(names(server)).toEqual(["go", "go"]);
});

test.each([
  ["an oversized header", header(limits.appBatchBytes + 1), /limit is 536870912/],
  ["a malformed body", Buffer.concat([header(2), Buffer.from([0x0a, 0x7f])]), /could not be handled/],
])("%s closes that connection only", async (_, bytes, reason) => {
  const victim = recorder();
  const accepts = [echo, () => victim];
  await listen((peer) => accepts.shift()(peer));
  const { got, wire } = dial();
  const socket = connect(path).resume();
  socket.write(bytes);
  await once(socket, "close");
  expect(await victim.closed).toMatch(reason);
  wire.send(notice("still here"));
  await expect.poll(() => names(got), { timeout: 30_000 }).toEqual(["still here"]);
});

test("closing the listener flushes, tells both ends once and removes the file", async () => {
  const server = recorder();
  const listener = await listen((peer) => (peer.send(notice("bye")), server));
  const { got } = dial();
  await expect.poll(() => names(got), { timeout: 30_000 }).toEqual(["bye"]);
  await listener.close();
  await got.closed;
  expect([server.reasons.length, got.reasons.length, existsSync(path)]).toEqual([1, 1, false]);
});

test("a failure to connect arrives later, as a close that names the cause", async () => {
  const [missing, long] = [dial(), dial(`/${"x".repeat(200)}`)];
  missing.wire.send(notice("lost"));
  expect([...missing.got.reasons, ...long.got.reasons]).toEqual([]);
  expect(await missing.got.closed).toContain(`ENOENT ${path}`);
  expect(await long.got.closed).toContain("the path has 201 bytes");
});

test("a dead process's socket file is replaced, and a live one's is not", async () => {
  const die = `require("net").createServer().listen(process.argv[1], () => process.kill(process.pid, "SIGKILL"))`;
  spawnSync(process.execPath, ["-e", die, path]);
  expect(statSync(path).isSocket()).toBe(true);
  await listen(echo);
  await expect(listen(echo)).rejects.toThrow("another sidecar is listening there");
  const { got, wire } = dial();
  wire.send(notice("hello"));
  await expect.poll(() => names(got), { timeout: 30_000 }).toEqual(["hello"]);
});

test("another file is left alone, and a missing directory is named", async () => {
  writeFileSync(path, "precious");
  await expect(listen(echo)).rejects.toThrow("not a socket");
  expect(readFileSync(path, "utf8")).toBe("precious");
  path += "-missing/s";
  await expect(listen(echo)).rejects.toThrow("no such file or directory");
});

test("anyUser opens the socket to other users", async () => {
  await listen(echo, { anyUser: true });
  expect(statSync(path).mode & 0o002).toBe(0o002);
});
