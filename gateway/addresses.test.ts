import { expect, test } from "vitest";
import { siteOf, TrustedProxies } from "./addresses.ts";

const proxies = new TrustedProxies(["10.0.0.0/8", " 192.0.2.1", "fd00::/8"]);

test.each([
  ["198.51.100.7", "203.0.113.5", "198.51.100.7"],
  ["10.1.2.3", undefined, "10.1.2.3"],
  ["::ffff:10.1.2.3", "203.0.113.5", "203.0.113.5"],
  ["10.1.2.3", "10.9.9.9, 203.0.113.5,192.0.2.1", "203.0.113.5"],
  ["10.1.2.3", "203.0.113.5:4711", "203.0.113.5"],
  ["fd00::1", "[2001:DB8:0::1]:4711", "2001:db8::1"],
  ["10.1.2.3", "203.0.113.5, unknown, 192.0.2.1", "192.0.2.1"],
  ["10.1.2.3", "fe80::1%eth0", "fe80::1"],
  ["", "203.0.113.5", ""],
])("the peer %j that forwards for %j stands for %j", (peer, header, client) => {
  expect(proxies.clientOf(peer, header)).toBe(client);
});

test.each(["proxy.test", "10.0.0.0/33", "10.0.0.0/", "::/129", "*", ""])("%j is refused as a proxy", (range) => {
  expect(() => new TrustedProxies([range])).toThrow("is not an address or a range");
});

test("an IPv6 customer is one site, and IPv4 clients of an IPv6 socket are not", () => {
  const addresses = ["2001:db8:0:1::1", "2001:DB8::ffff", "2001:db8:1::1", "::ffff:192.0.2.1", "::ffff:c000:202"];
  const sites = ["2001:db8:0::/48", "2001:db8:0::/48", "2001:db8:1::/48", "192.0.2.1", "192.0.2.2"];
  expect(addresses.map(siteOf)).toEqual(sites);
});
