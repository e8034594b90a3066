import { afterAll, beforeAll, describe, test } from "vitest";
import { storeContract } from "../contract/index.ts";
import { makeCertificate } from "../fixtures/certificate.ts";
import { startClusterGroup, startSentinelGroup } from "../fixtures/redis-groups.ts";
import { RedisServer } from "../fixtures/redis-server.ts";
import { redisSubject, testFleet } from "../fixtures/redis-subject.ts";
import { fleetAclRules } from "./keys.ts";

async function alone(serverOptions = {}) {
  const primary = await RedisServer.start(serverOptions);
  return { primary, url: primary.url, stop: () => primary.stop() };
}

async function withLeastUser(group, keyPrefix?: string) {
  const user = ["SETUSER", "arena", "on", ">p@ss/w:rd", ...fleetAclRules(testFleet, keyPrefix)];
  await group.primary.admin.call("acl", ...user);
  return { ...group, keyPrefix, url: group.url.replace("://", "://arena:p%40ss%2Fw:rd@") };
}

const setups = {
  standalone: alone,
  Valkey: async () => withLeastUser(await alone({ program: "valkey-server" })),
  Sentinel: async () => withLeastUser(await startSentinelGroup()),
  Cluster: async () => withLeastUser(await startClusterGroup(), "{odd} prefix*"),
  async "TLS with a client certificate"() {
    const { config, tls, remove } = await makeCertificate();
    const { primary, url } = await alone({ tls: config });
    return { primary, url, tls, stop: () => primary.stop().then(remove) };
  },
};

describe.each(Object.entries(setups))("%s", (_, start) => {
  let setup;
  beforeAll(async () => void (setup = await start()));
  afterAll(() => setup.stop());

  for (const contractCase of storeContract) {
    test(contractCase.name, async () => {
      const { primary, url, tls, keyPrefix } = setup;
      await using subject = await redisSubject(primary, { url, tls, keyPrefix });
      await contractCase.run(subject);
    });
  }
});
