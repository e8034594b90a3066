import { fileURLToPath } from "node:url";
import { expect, onTestFailed, test } from "vitest";
import { handover, ProcessFleet } from "../e2e/processes/fixtures/fleet.ts";
import { until } from "../sidecar/store/fixtures/redis-server.ts";

const program = (name) => fileURLToPath(new URL(name, import.meta.url));

test("200 rooms of 8 at 30 Hz leave their host, and then the next, while players hop between them", async () => {
  await using fleet = await ProcessFleet.start();
  onTestFailed(() => console.log(fleet.logs()));
  const startHost = async (name) => {
    const sidecar = await fleet.startSidecar(name);
    await fleet.startApp(sidecar, [program("app.ts")], { HANDOVER_HOST_ID: name }).line('"serving"');
    return sidecar;
  };
  const [a, caller] = await Promise.all([startHost("a"), fleet.startSidecar("caller")]);
  const load = fleet.startApp(caller, [program("run.ts"), "--actors", "0", "--rooms", "200", "--think-ms", "20"]);
  const completed = () => JSON.parse(load.lines.findLast((line) => line.includes('"progress"')) ?? "{}").completed ?? 0;
  const moreCalls = async () => {
    // Enough to reach each of the 1,800 objects.
    const wanted = completed() + 4_000;
    await until("the load has made more calls", () => completed() >= wanted);
  };
  await load.line('"ready"');
  const [b] = await Promise.all([startHost("b"), moreCalls()]);
  expect(await a.admin.status({})).toMatchObject({ spots: 200, actors: 1_600 });

  const drain = async ({ address, admin }) => {
    expect(await handover(["relocate", address, "--timeout", "2m"])).toMatchObject({ code: 0 });
    expect(await admin.status({})).toMatchObject({ spots: 0, actors: 0 });
    await moreCalls();
  };
  await drain(a);
  await Promise.all([startHost("c"), startHost("d")]);
  await drain(b);

  const code = await load.terminate();
  const verdict = JSON.parse(await load.line('"verdict"'));
  expect(verdict).toMatchObject({ violations: [], clean: true, failed: 0, recoveries: 0 });
  expect(code).toBe(0);
  expect(
    Object.keys(verdict.hosts)
      .map((name) => name[0])
      .sort(),
  ).toEqual(["c", "d"]);
  expect(verdict.moves).toBeGreaterThanOrEqual(2 * 200);
  expect(verdict.joins).toBeGreaterThan(1_600);
  expect(verdict.ticks).toBeGreaterThan(200 * 30);
});
