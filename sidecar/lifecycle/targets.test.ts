import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { HostInfoSchema, HostState, Kind, TypeInfoSchema } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { noVerdicts } from "../releases/verdicts.ts";
import { chooseTargets, terminationRule } from "./targets.ts";

const room = create(TypeInfoSchema, { name: "room", kind: Kind.SPOT_WIDE, reads: [1], writes: [1] });

function host(hostId, { load = 0, type = room, group = "", ...info } = {}) {
  const fields = { incarnation: hostId, hostId, appVersion: "v1", state: HostState.SERVING, ...info };
  return {
    info: create(HostInfoSchema, { ...fields, offering: { maintenanceGroup: group } }),
    types: new Map([[type.name, type]]),
    load,
  };
}

const source = host("source", { group: "rack", load: 100, state: HostState.RELOCATING, departing: true });
const advice = { wantedVersion: "v2", replacementComing: true, wantedHosts: 2, departing: true };

function choose(others, rule = {}) {
  const choice = chooseTargets(source.info, [room], [source, ...others], { excludedHosts: new Set(), ...rule });
  return choice.hosts?.map(({ info }) => info.hostId) ?? choice.reason;
}
const terminating = (others, given = advice, mayWait = true) =>
  choose(others, terminationRule(source, [source, ...others], noVerdicts, given, mayWait));

test("a target is serving, of the version, not drained along, and able to read the state", () => {
  expect(choose([host("a", { state: HostState.RELOCATING })])).toBe("TargetUnavailable");
  expect(choose([host("a")], { version: "v2" })).toBe("TargetUnavailable");
  expect(choose([host("a"), host("b")], { excludedHosts: new Set(["a"]) })).toEqual(["b"]);
  expect(choose([host("a", { type: { ...room, reads: [2] } })])).toBe("StateIncompatible");
});

test("departing hosts, and then the source's maintenance group, are the last choice", () => {
  const others = [host("leaving", { departing: true }), host("mate", { group: "rack" }), host("other")];
  expect([3, 2, 1].map((count) => choose(others.slice(0, count)))).toEqual([["other"], ["mate"], ["leaving"]]);
});

test("termination waits for a replacement rather than overfill one or use the old version, until its patience ends", () => {
  const old = host("old", { load: 100, departing: true });
  expect(terminating([old])).toBe("TargetUnavailable");
  expect(terminating([old, host("new", { appVersion: "v2", load: 50 })])).toEqual(["new"]);
  expect(terminating([old, host("new", { appVersion: "v2", load: 300 })])).toBe("TargetUnavailable");
  expect(terminating([old], advice, false)).toEqual(["old"]);
  expect(terminating([old], { ...advice, replacementComing: false })).toEqual(["old"]);
});

test("without advice, termination prefers the version of the newest host", () => {
  const others = [host("a"), host("b", { appVersion: "v3" }), host("c", { appVersion: "v2" })];
  expect(terminating(others, { wantedVersion: "", replacementComing: false, wantedHosts: 0 })).toEqual(["c"]);
});
