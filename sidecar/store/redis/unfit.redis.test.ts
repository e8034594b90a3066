import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { RedisServer } from "../fixtures/redis-server.ts";
import { openStore } from "../fixtures/redis-subject.ts";
import { scripts } from "./lua/script.ts";
import { checkServer } from "./server-check.ts";

/** The URL of a proxy that changes a word in what clients send, so that a real Redis fails as another server would. */
async function rewriting(server, word, replacement) {
  const proxy = createServer((client) => {
    const upstream = connect(server.port, "127.0.0.1").on("error", () => client.destroy());
    client.on("data", (data) => upstream.write(data.toString("latin1").replace(word, replacement), "latin1"));
    client.on("error", () => {}).on("close", () => upstream.destroy());
    upstream.pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  return `redis://127.0.0.1:${proxy.address().port}`;
}

async function expectRefusal(url, cause) {
  const message = expect.stringMatching(`${cause}.*use Redis 7 or Valkey`);
  await expect(openStore({ url })).rejects.toMatchObject({ code: "InvalidArgument", message });
}

test("a server that forbids INFO in a script is refused before anything is written", async () => {
  await using server = await RedisServer.start();
  // Redis forbids ROLE in a script.
  const sha = await server.admin.script("LOAD", scripts.essential.source.replaceAll('"INFO", "replication"', '"ROLE"'));
  await expectRefusal(await rewriting(server, scripts.essential.sha, sha), "cannot read its replication id with INFO");
  expect(await server.admin.dbsize()).toBe(0);
});

test("a server that takes a script's header for Lua is refused, and Dragonfly by its name", async () => {
  await using server = await RedisServer.start();
  await expectRefusal(await rewriting(server, "#!lua", "##lua"), "cannot run handover's scripts");
  const info = "redis_version:7.4.0\r\ndragonfly_version:df-v1.30.0\r\n";
  expect(() => checkServer(info, "standalone", "Redis")).toThrow("is Dragonfly");
});
