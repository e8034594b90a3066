import { expect, test } from "vitest";
import { isReady, nameOf, workload } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";
import { countObjects, objects, playedGame, podsOf, release, sightings } from "./fixtures/releases.ts";

const options = { replicas: 2 };

test("six bad releases and an undo that cannot read the state each touch few objects, briefly, and are named", async () => {
  const [game, clients] = await playedGame(options, true);
  await game.run("wait hostfleet/arena --for condition=Ready");

  async function expectHalted(version, columns, isTried) {
    const startedAt = Date.now();
    await game.fleetStatus(
      ({ probation, reason, cause }) => `${probation} ${reason} ${cause}` === `${version} ${columns}`,
    );
    const namedAt = Date.now();
    const row = (await game.run("get hostfleets --no-headers")).trim().replaceAll(/ +/g, " ");
    expect(row).toContain(` ${version} ${columns} `);
    // A release that is not ready has to register before it can be given anything.
    await game.fleetStatus(({ releases }) =>
      releases.some((one) => one.appVersion === version && (isTried || one.hosts > 0)),
    );
    // Every client steps at least once in 4 s, and a wait counts as a setback after 2 s.
    const lastSetbackAt = await until("all have worked for 6 s", async () => {
      const reports = await clients.reports();
      const last = reports.findLast(({ setbacks }, index) => setbacks > (reports[index - 1]?.setbacks ?? 0))?.at ?? 0;
      return reports.at(-1).at > Math.max(last, namedAt) + 6_000 && last;
    });
    const seen = await sightings(game, version);
    const share = countObjects(seen) / objects;
    const harmS = Math.max(0, lastSetbackAt - Math.min(namedAt, ...seen.map(({ at }) => at))) / 1_000;
    console.log(
      `figure: ${version} touched ${(100 * share).toFixed(1)}% of the objects, all worked again after ${harmS} s, and ${(namedAt - startedAt) / 1_000} s after the rollout began the status was: ${row}`,
    );
    expect(share > 0, version).toBe(isTried);
    expect(share, version).toBeLessThanOrEqual(0.1);
    expect(harmS, version).toBeLessThanOrEqual(30);
    await game.fleetStatus(({ releases }) => releases.find((one) => one.appVersion === version).objects === 0);
    const bad = await podsOf(game, version);
    expect(bad.map(isReady), version).toEqual([false]);
    // The logs of earlier lives are gone, so they would have escaped the count.
    expect(bad[0].status.containerStatuses[0].restartCount, version).toBeLessThanOrEqual(1);
    return bad[0];
  }

  const old = await game.settled(2);
  for (const [version, columns, isTried] of [
    ["never-ready", "NotReady ReleaseNotReady AppNotReady", false],
    ["throws", "Rejected ReleaseRejected HandlerErrors", true],
    ["crashes", "Rejected ReleaseRejected Crashed", true],
    ["hangs", "Rejected ReleaseRejected Hung", true],
    ["renamed", "Refused ReleaseRefused StateIncompatible", false],
    ["unreadable", "Refused ReleaseRefused StateIncompatible", false],
  ]) {
    await game.apply(workload(release(version, options)));
    await expectHalted(version, columns, isTried);
    expect((await podsOf(game, "plain")).filter(isReady).map(nameOf), version).toEqual(old);
    if (version === "renamed")
      expect(await game.run("get hostfleets -o wide")).toMatch(/arrivals.*landings|landings.*arrivals/);
  }
  expect((await game.event("arena", "ReleaseRejected")).type).toBe("Warning");
  // A blocked app takes no SIGTERM, and the kubelet does not shorten a grace period that has begun.
  await game.run("delete pods -l handover.dev/app-version=hangs --grace-period 0 --force");

  await game.apply(workload(release("one-way", options)));
  await until("only the one-way release is left", async () => (await podsOf(game, "plain")).length === 0);
  await game.settled(2);
  await game.run("rollout undo deployment/game --to-revision 1");
  await expectHalted("plain", "Refused ReleaseRefused StateIncompatible", false);
  expect((await podsOf(game, "one-way")).map(isReady)).toEqual([true, true]);

  const { losses, failures } = await clients.expectSoundLedger();
  console.log(`figure: calls that failed: ${JSON.stringify(failures)}`);
  expect(losses.filter(({ kind }) => kind !== "failed" && kind !== "membership")).toEqual([]);
  expect(Object.keys(failures).filter((code) => code !== "HandlerFailed" && code !== "OutcomeUnknown")).toEqual([]);
}, 420_000);
