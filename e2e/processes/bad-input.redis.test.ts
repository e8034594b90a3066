import { expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { connect } from "../../sdk/index.ts";
import { handover } from "./fixtures/fleet.ts";
import { expectClean, notesOf, relocate, Scene } from "./fixtures/scene.ts";

test("bad input gets an error that names the cause, and harms no other call", async () => {
  const scene = await Scene.start();
  const a = await scene.host("a");
  const load = await scene.load();
  const probe = scene.probe("p");
  await probe.request("note", "before");
  // With this deadline, an error that came only at the deadline would time the test out.
  const ask = (ref, handler, payload) => ref.request(handler, payload, { timeoutMs: 3_600_000 });
  const cases = [
    [() => ask(scene.caller.actor("prob", "p"), "report"), "UnknownType", "prob"],
    [() => ask(scene.caller.actor("probe", "p"), "reprot"), "UnknownHandler", "reprot"],
    [() => scene.caller.actor("probe", "p").send("reprot"), "UnknownHandler", "reprot"],
    [() => ask(scene.probe(""), "report"), "InvalidArgument", "empty"],
    [() => ask(scene.probe("é".repeat(128)), "report"), "InvalidArgument", "256 bytes"],
    [() => ask(probe, "echo", { inner: [() => {}] }), "NotSerializable", "inner[0]"],
    [() => ask(probe, "echo", new Uint8Array(limits.payloadBytes + 1)), "PayloadTooLarge", `${limits.payloadBytes}`],
    [() => ask(probe, "saveBallast", "a function"), /NotSerializable|HandlerFailed/, "ballast"],
    [() => ask(probe, "saveBallast", limits.stateBytes + 1), /StateTooLarge|HandlerFailed/, `${limits.stateBytes}`],
    [() => ask(probe, "fail", "out of cheese"), "HandlerFailed", "out of cheese"],
    [() => connect({ socket: `${a.socket}.missing` }), "SidecarUnavailable", `ENOENT ${a.socket}.missing`],
  ];
  for (const [call, code, cause] of cases) {
    await expect
      .soft(call())
      .rejects.toMatchObject({ code: expect.stringMatching(code), message: expect.stringContaining(cause) });
  }
  expect(await ask(probe, "echo", new Uint8Array(limits.payloadBytes - 64))).toHaveLength(limits.payloadBytes - 64);
  expect(await scene.report("p")).toMatchObject({ notes: [{ text: "before" }], recovered: undefined });

  const second = ["sidecar", "--redis", scene.fleet.redis.url, "--host-id", "a"];
  expect(await handover([...second, "--listen", "127.0.0.1:0", "--socket", a.socket])).toEqual({
    code: 2,
    output: expect.stringContaining("another sidecar is listening there"),
  });
  expect(await handover([...second, "--listen", a.address, "--socket", `${a.socket}2`])).toEqual({
    code: 2,
    output: expect.stringContaining("EADDRINUSE"),
  });
  expectClean(await load.stop());
});

test("odd ids never collide, through a move, parking and listing", async () => {
  const punctuated = [
    "a",
    "A",
    "a ",
    " a",
    "a b",
    "a:b",
    "a/b",
    "a%2Fb",
    "a%b",
    "/",
    "{a}",
    "{}",
    "}{",
    "*",
    "a\0b",
    "a\r\nb",
  ];
  const unusual = ["\uFEFFa", "__proto__", "0", "00", "-1", "방", "\u00E9", "e\u0301", "🎲", "\uFFFD", "x".repeat(255)];
  const ids = [...punctuated, ...unusual];
  const scene = await Scene.start();
  const a = await scene.host("a");
  await Promise.all(ids.map((id) => scene.probe(id).request("note", id)));
  const b = await scene.host("b");
  expect(await relocate(a)).toMatchObject({ moved: ids.length });
  expect(await handover(["shutdown", b.address])).toEqual({ code: 0, output: `Stopped: ${ids.length} parked` });
  expect(await Promise.all([b.child.exited, b.app.exited])).toEqual([0, 0]);
  await a.admin.resume({});

  for (const id of ids) {
    const report = await scene.report(id);
    expect([report.id, notesOf(report)]).toEqual([id, [id]]);
  }
  expect((await scene.caller.list("probe")).objects.map(({ id }) => id).sort()).toEqual(ids.toSorted());
});

test("in a pod the sidecar waits for Redis, and after a Shutdown stays until its own SIGTERM", async () => {
  const scene = await Scene.start();
  await scene.host("a");
  await scene.probe("p").request("note", "kept");
  await scene.fleet.redis.admin.save();
  await scene.fleet.redis.kill();
  const starting = scene.host("pod", { flags: ["--prestop-token", "secret"] });
  await expect.poll(() => scene.fleet.logs()).toContain("waiting for the store");
  await scene.fleet.redis.restart();
  const pod = await starting;

  expect((await handover(["shutdown", pod.address])).code).toBe(0);
  const caller = await connect({ socket: pod.socket });
  expect(notesOf(await caller.actor("probe", "p").request("report"))).toEqual(["kept"]);
  await caller.close();
  expect(await pod.child.terminate()).toBe(0);
});
