import { describe, expect, test } from "vitest";
import { handover } from "../e2e/processes/fixtures/fleet.ts";
import { counter, localFleet } from "../sidecar/edge/fixtures/sidecars.ts";
import { freePort } from "../sidecar/store/fixtures/redis-server.ts";

const nobody = `127.0.0.1:${await freePort()}`;
const sidecar = ["sidecar", "--listen", "127.0.0.1:0", "--socket", "unused.sock"];

describe("a mistake is named", () => {
  test.each([
    [["relocat"], {}, 2, "Did you mean relocate?"],
    [["relocate", nobody, "--timout", "1s"], {}, 2, "Did you mean --timeout?"],
    [["relocate", nobody, "--timeout", "30"], {}, 2, '"30" is not a duration'],
    [["shutdown", nobody], { HANDOVER_TIMEOUT: "0s" }, 2, "HANDOVER_TIMEOUT"],
    [["resume", "7700"], {}, 2, '"7700" is not HOST:PORT'],
    [["relocate", ":7700"], {}, 2, "It needs a host, such as 127.0.0.1:7700"],
    [["resume", nobody], {}, 1, `no sidecar answers at ${nobody}: connect ECONNREFUSED`],
    [["sidecar"], { HANDOVER_LISTEN: " " }, 2, "required option '--listen"],
    [sidecar, {}, 2, "--redis URL or HANDOVER_REDIS"],
    [[...sidecar, "--lease", "5s"], {}, 2, "at least three renewals"],
    [[...sidecar, "--enrol-address", nobody], {}, 2, "go together"],
  ])("%j with %j", async (args, env, code, cause) => {
    expect(await handover(args, env)).toEqual({ code, output: expect.stringContaining(cause) });
  });

  test("an unreachable Redis, without its password", async () => {
    const { code, output } = await handover(sidecar, { HANDOVER_REDIS: `redis://:hunter2@${nobody}\n` });
    expect([code, output]).toEqual([1, expect.stringMatching(/^error: StoreUnavailable: .*ECONNREFUSED/m)]);
    expect(output).not.toContain("hunter2");
  });
});

test("--help succeeds", async () => {
  expect(await handover(["sidecar", "--help"])).toEqual({ code: 0, output: expect.stringContaining("HANDOVER_REDIS") });
});

test("relocate, resume and shutdown exit with 0 only when they succeed", async () => {
  const fleet = localFleet();
  const a = await fleet.host({ appVersion: "v1" });
  await a.app.actor(counter, "c").request("add", 5);
  const b = await fleet.host({ appVersion: "v2" });
  const run = async (...args) => {
    const { code, output } = await handover(...args);
    return `${code} ${output.split("\n").at(-1)}`;
  };
  expect(await run(["relocate", a.address, "--timeout", "200ms"])).toMatch(/^1 Blocked: TargetUnavailable/);
  expect(await run(["relocate", a.address], { HANDOVER_TARGET_VERSION: "v2\n" })).toMatch(/^0 Relocated: 1 moved/);
  expect(await run(["resume", a.address])).toBe("0 Serving");
  expect(await run(["shutdown", b.address])).toBe("0 Stopped: 1 parked");
  expect(await run(["resume", b.address])).toMatch(/^1 /);
  expect(await a.app.actor(counter, "c").request("add", 1)).toBe(6);
});
