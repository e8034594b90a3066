import { expect, test } from "vitest";
import { formatAddress, parseAddress } from "./address.ts";

test.each([
  ["127.0.0.1:7700", "127.0.0.1:7700"],
  [" localhost:0\n", "localhost:0"],
  ["[fd00::5]:7700", "[fd00::5]:7700"],
  ["fd00::5:7700", "[fd00::5]:7700"],
  [":7701", ":7701"],
])("%j is %s", (text, clean) => expect(formatAddress(parseAddress(text))).toBe(clean));

test.each(["7700", "localhost", "a:70000", "http://a:1", "unix:/tmp/a:1", "::1"])("%j is refused by name", (text) =>
  expect(() => parseAddress(text)).toThrow(JSON.stringify(text)),
);
