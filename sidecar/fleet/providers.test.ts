import { expect, test } from "vitest";
import { createHostInfo } from "../../proto/gen/handover/model/v1/model_format.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { sharedServices } from "./providers.ts";

const host = (incarnation: string, more: object = {}) =>
  createHostInfo({ incarnation, state: HostState.SERVING, offering: { sharedServices: ["s"] }, ...more });
const leaderAmong = (...hosts: ReturnType<typeof host>[]) => sharedServices(hosts)[0]?.leader;

test("the leader is the same in any order, and stays when another host goes", () => {
  const hosts = ["a", "b", "c", "d", "e"].map((name) => host(name));
  const leader = leaderAmong(...hosts);
  expect(leaderAmong(...hosts.toReversed())).toBe(leader);
  for (const gone of hosts)
    expect(leaderAmong(...hosts.filter((each) => each !== gone)) === leader).toBe(gone.incarnation !== leader);
});

test.each([{ standing: Standing.ON_TRIAL }, { state: HostState.HUNG }, { state: HostState.RELOCATING }])(
  "a host with %o provides, and leads only if no other can",
  (trouble) => {
    for (const [sound, troubled] of ["ab", "ba"]) {
      const hosts = [host(sound), host(troubled, trouble), host("old", { offering: {} })];
      expect(sharedServices(hosts)).toEqual([{ name: "s", providers: [sound, troubled], leader: sound }]);
      expect(leaderAmong(hosts[1])).toBe(troubled);
    }
  },
);
