import { expect, test } from "vitest";
import { gate, recordingLog } from "../../fixtures/probes.ts";
import { defineActor, refuse } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

test.each([
  ["refuses", () => refuse("banned"), { code: "LoginRefused", message: "banned" }],
  ["refuses later", async () => (await Promise.resolve(), refuse("banned")), { code: "LoginRefused" }],
  ["throws", () => JSON.parse("secret"), { code: "LoginFailed", message: expect.not.stringContaining("secret") }],
  ["never ends", () => gate().opened, { code: "LoginFailed" }],
  ["is undone", (self) => void (self.state.bad = Symbol()), { code: "LoginFailed" }],
])("an onConnect that %s ends the session, and none of its calls runs", async (_, onConnect, ending) => {
  const heard = [];
  const player = defineActor({
    type: "player",
    state: () => ({}),
    turnTimeoutMs: 50,
    handlers: { play: () => heard.push("played") },
    client: { calls: { play: true } },
    onConnect,
    onSessionEnd: (_self, why) => heard.push(why),
  });
  const authenticate = () => ({ actors: [{ type: "player", id: "ann" }] });
  await using fleet = await startTestFleet({ actors: [player], authenticate, log: recordingLog() });
  const session = await fleet.connect();
  await expect(session.actor("player").request("play")).rejects.toMatchObject({ code: ending.code });
  expect(await session.closed).toMatchObject(ending);
  await fleet.advance(1_000);
  expect(heard).toEqual(["kicked"]);
});
