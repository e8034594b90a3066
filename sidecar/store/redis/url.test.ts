import { expect, test } from "vitest";
import { parseRedisUrl } from "./url.ts";

test.each([
  ["redis://cache", { topology: "standalone", tls: false, addresses: [{ host: "cache", port: 6379 }], database: 0 }],
  [" REDISS://cache:7000/3/\n", { tls: true, addresses: [{ host: "cache", port: 7000 }], database: 3 }],
  ["redis://[::1]:7000", { addresses: [{ host: "::1", port: 7000 }] }],
  ["redis://:secret@cache", { username: undefined, password: "secret" }],
  ["redis://ns%2Fgame:a%40%25@cache", { username: "ns/game", password: "a@%" }],
  ["redis://user:a/b?c#d:e@f+g=@cache/1", { username: "user", password: "a/b?c#d:e@f+g=", database: 1 }],
  ["rediss+cluster://a, b:7001", { topology: "cluster", tls: true, addresses: [{ port: 6379 }, { port: 7001 }] }],
  [
    "redis+sentinel://a,b/main/2?sentinelPassword=x+y%26&sentinelUsername=watch",
    {
      addresses: [{ port: 26379 }, { host: "b" }],
      primaryName: "main",
      database: 2,
      sentinel: { username: "watch", password: "x+y&" },
    },
  ],
])("reads %j", (url, expected) => {
  expect(parseRedisUrl(url)).toMatchObject(expected);
});

test.each([
  ["", "must start with redis://"],
  ["cache:6379", "must start with redis://"],
  ["reddis://:secret@cache", "must start with redis://"],
  ["redis://:secret@", "host"],
  ["redis://:secret", "host"],
  ["redis://user:secret", "port"],
  ["redis://:secret@cache:70000", "port"],
  ["redis://:secret@cache:", "port"],
  ["redis://:secret%@cache", "%25"],
  ["redis://cache/secret", "database number"],
  ["redis://cache?password=secret", "unknown parameter"],
  ["redis://:secret@a,b", "several hosts"],
  ["redis+sentinel://:secret@a", "name the primary"],
  ["redis+cluster://:secret@a/1", "only 0"],
])("refuses %j without quoting it", (url, cause) => {
  expect(() => parseRedisUrl(url)).toThrow(cause);
  expect(() => parseRedisUrl(url)).toThrow(
    expect.objectContaining({ code: "InvalidArgument", message: expect.not.stringContaining("secret") }),
  );
});
