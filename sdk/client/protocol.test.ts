import { expect, test } from "vitest";
import { openSession } from "./session.ts";

// The messages are text, as in docs/client-protocol.md, so that no change to a type can change them too.
test("the client reads and writes the documented bytes", async () => {
  const sent = [];
  let gateway;
  const opening = openSession(
    { credentials: { token: "t" } },
    {
      dial(incoming) {
        gateway = incoming;
        return { send: (message) => sent.push(message), close() {} };
      },
      clock: { now: () => 0, after: () => () => {} },
      random: () => 0,
    },
  );
  gateway.send('[[0,0,"hello",{"silenceMs":15000,"frameBytes":64,"callsPerSecond":200}]]');
  gateway.send('[[0,0,"welcome",[{"type":"player","id":"ann","token":"a.Zk3"}]]]');
  gateway.send('[[1,0,"attached",0]]');
  const session = await opening;
  expect(session.actors).toMatchObject([{ type: "player", id: "ann" }]);

  const pushes = [];
  session.on("said", (value) => pushes.push(value));
  const player = session.actor("player");
  const reply = player.request("say", "hello");
  player.send("wave");
  const tooLarge = player.request("say", "x".repeat(64)).catch(({ code }) => code);
  gateway.send('[[1,1,"push","said",{"by":"ann"}],[1,2,"reply",1,"done"],[0,0,"ping"]]');
  expect([await reply, pushes]).toEqual(["done", [{ by: "ann" }]]);
  session.close();
  expect(await tooLarge).toBe("TooLarge");

  expect(sent).toEqual([
    '[0,0,"login",{"token":"t"}]',
    '[1,0,"attach","a.Zk3",1,0]',
    '[1,1,"request","say","hello"]',
    '[1,2,"send","wave"]',
    '[0,0,"pong"]',
    '[1,2,"ack"]',
    '[1,0,"leave"]',
  ]);
});
