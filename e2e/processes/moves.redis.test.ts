import { expect, test } from "vitest";
import { idOfKey } from "../../common/key.ts";
import { actorType } from "../../ledger/objects.ts";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { handover } from "./fixtures/fleet.ts";
import { figure } from "./fixtures/pace.ts";
import { expectClean, goesOn, relocate, resumeOnceStuck, Scene, unitsOn } from "./fixtures/scene.ts";

const crowd = { actors: 3_334, tickMs: 5_000 };
const tours = {
  "10,000 Actors": { workload: crowd },
  "10,000 Actors and one of 32 MiB": { workload: crowd, firstOnly: { largeStateBytes: 32 * 2 ** 20 } },
  "Actors that await each other": { workload: { actors: 50, mix: { ask: 1 }, inFlight: 64 } },
};

test.for(Object.keys(tours))("%s go A → B → C → A under load from all three hosts", async (name) => {
  const { workload, firstOnly } = tours[name];
  const scene = await Scene.start();
  const hosts = await Promise.all(["a", "b", "c"].map((id) => scene.host(id, { flags: ["--app-version", id] })));
  const [a, b, c] = hosts;
  await Promise.all([relocate(b), relocate(c)]);
  await Promise.all(
    hosts.map(({ app }) => {
      app.process.send({
        workload: { inFlight: 16, timeoutMs: 120_000, ...workload, ...(app === a.app && firstOnly) },
      });
      return app.message();
    }),
  );
  const units = 3 * workload.actors + (firstOnly ? 1 : 0);
  expect(await unitsOn(a)).toBe(units);

  for (const [from, to] of [
    [a, b],
    [b, c],
    [c, a],
  ]) {
    expect((await handover(["resume", to.address])).code).toBe(0);
    const { code, output } = await handover(["relocate", from.address, "--target-version", to.name, "--timeout", "2m"]);
    expect([code, output.split("\n").at(-1)]).toEqual([0, expect.stringContaining(`Relocated: ${units} moved`)]);
    expect([await unitsOn(from), await unitsOn(to)]).toEqual([0, units]);
    figure(`${name}, drain of ${from.name}`, (await from.admin.status({})).relocation.elapsedMs, "ms");
  }

  const verdicts = await Promise.all(hosts.map(({ app }) => (app.process.send("stop"), app.message())));
  for (const verdict of verdicts) expect(expectClean(verdict).moves).toBeGreaterThan(0);
  figure(`${name}, slowest call`, Math.max(...verdicts.map(({ pauseMs }) => pauseMs.max)), "ms");
});

test("with no target, relocate says TargetUnavailable and nothing has changed", async () => {
  const scene = await Scene.start();
  const a = await scene.host("a");
  const load = await scene.load();
  const before = await scene.report("p");
  const { code, output } = await handover(["relocate", a.address, "--timeout", "500ms"]);
  expect([code, output]).toEqual([1, expect.stringContaining("Blocked: TargetUnavailable")]);
  expect((await a.admin.status({})).host.state).toBe(HostState.SERVING);
  expect(await scene.report("p")).toEqual(before);
  expect(expectClean(await load.stop()).moves).toBe(0);
});

async function frozenActorOn({ admin }) {
  for (const { key } of (await admin.listObjects({ type: actorType, limit: 1_000 })).objects) {
    if ((await admin.inspect({ key })).phase === "frozen") return idOfKey(key);
  }
}

test.for(["while it restores", "with its swap on the way"])(
  "a target killed %s leaves the source serving",
  async (moment) => {
    const scene = await Scene.start();
    const a = await scene.host("a");
    const load = await scene.load({ rooms: 0 });
    const b = await scene.proxiedHost("b");
    const swap = b.proxy.hold("swap");
    if (moment === "while it restores") b.app.freeze();
    const relocation = relocate(a);
    // A frozen app keeps the first wave waiting for ten move timeouts, and a held swap for only one.
    const id = await (moment === "while it restores"
      ? until("a unit waits for the target", () => frozenActorOn(a))
      : swap.then(({ request }) => new RegExp(`${actorType}/(.*)\r`).exec(request)[1]));
    const held = scene.caller.actor(actorType, id).request("audit");
    await Promise.all([b.child.kill(), b.app.kill()]);

    expect(await held).toMatchObject({ host: expect.stringMatching(/^a#/) });
    await goesOn(load);
    await resumeOnceStuck(a);
    expect(await relocation).toMatchObject({ outcome: Outcome.BLOCKED, moved: 0 });
    await goesOn(load);
    const verdict = expectClean(await load.stop());
    expect(verdict.moves).toBe(0);
    figure(`target killed ${moment}, slowest call`, verdict.pauseMs.max, "ms");
  },
);

test.for(["whose reply is dropped", "that arrives after its timeout"])(
  "a swap %s ends with one owner and the latest state",
  async (fault) => {
    const scene = await Scene.start();
    const a = await scene.host("a");
    const load = await scene.load();
    const units = await unitsOn(a);
    const b = await scene.proxiedHost("b");
    const held = b.proxy.hold("swap");
    const relocation = relocate(a);
    const swap = await held;
    if (fault === "whose reply is dropped") {
      // An array with an epoch: the swap has won.
      expect(await swap.deliverUnanswered()).toMatch(/^\*\d+\r\n:\d+/);
      swap.reset();
    } else await swap.abandoned;

    expect(await relocation).toMatchObject({ outcome: Outcome.RELOCATED });
    await goesOn(load);
    if (fault === "that arrives after its timeout") {
      // The units are back on the source, which is the owner that the late swap names.
      await a.admin.resume({});
      await relocate(b);
      expect(await swap.deliverUnanswered()).toContain("superseded");
      await goesOn(load);
    }
    const verdict = expectClean(await load.stop());
    expect(Object.keys(verdict.hosts)).toHaveLength(1);
    expect(Math.min(await unitsOn(a), await unitsOn(b))).toBe(0);
    expect(verdict.moves).toBeGreaterThan(units / 2);
    figure(`swap ${fault}, slowest call`, verdict.pauseMs.max, "ms");
  },
);
