import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Mode, Outcome, RelocateResponseSchema } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { Operations } from "../drain/operations.ts";
import { noticesBetween, planDrain } from "../drain/plan.ts";
import { attemptOf } from "../drain/resource.ts";
import { drain, host } from "../fixtures/objects.ts";
import { ApiError } from "../kube/api.ts";
import { HostReconciler } from "./reconciler.ts";

const emptied = create(RelocateResponseSchema, { outcome: Outcome.RELOCATED, moved: 9 });
const deletedWith = (graceMs) => ({ deletion: { deadlineMs: Date.now() + graceMs, graceMs } });

function scene(pod, { claims = [], peers = [] } = {}) {
  const state = { pod, claims };
  const admin = {
    advise: vi.fn(async () => ({})),
    status: vi.fn(async () => ({ units: 0 })),
    resume: vi.fn(async () => ({})),
    reportEnded: vi.fn(async () => ({})),
    relocate: vi.fn(async (_, each) => each(emptied)),
    shutdown: vi.fn(async () => ({ parked: 0, abandoned: 0 })),
  };
  const api = { create: vi.fn(async () => ({})), patch: vi.fn(async () => ({})), delete: vi.fn(async () => {}) };
  const sidecars = { of: () => admin, forget() {} };
  const knownPods = {
    host: () => state.pod,
    claimsOn: () => state.claims,
    peersOf: () => peers,
    adviceFor: () => ({}),
  };
  const collect = vi.fn(async () => {});
  const term = new AbortController();
  onTestFinished(() => term.abort());
  const operations = new Operations({
    sidecars,
    log: silentLog,
    signal: term.signal,
    host: knownPods.host,
    onProgress() {},
    collect,
  });
  const reconciler = new HostReconciler({ api, log: silentLog, record() {}, knownPods, sidecars, operations, collect });
  return { state, admin, api, operations, collect, reconcile: () => reconciler.reconcile(pod.uid) };
}

function claim(phase, spec = {}) {
  const entry = { podName: "a", podUID: "a", phase, attempt: { startedAt: new Date().toISOString(), movedBefore: 0 } };
  return { drain: { ...drain(spec), status: { hosts: [entry] } }, entry };
}

test("a deleted pod is advised, relocated with its true deadline and shut down, even where no HostDrain can be made", async () => {
  const { admin, api, operations, reconcile } = scene(host("a", deletedWith(60_000)));
  api.create.mockRejectedValue(new ApiError(403, "the namespace is terminating"));
  await reconcile();
  await reconcile();
  await expect.poll(() => operations.termination("a")).toMatchObject({ phase: "Terminated", moved: 9 });
  expect(admin.advise).toHaveBeenCalledBefore(admin.relocate);
  expect(admin.relocate).toHaveBeenCalledBefore(admin.shutdown);
  const [[request], ...repeats] = admin.relocate.mock.calls;
  expect({ mode: request.mode, repeats }).toEqual({ mode: Mode.TERMINATION, repeats: [] });
  expect(request.timeoutMs).toBeLessThanOrEqual(60_000);
  expect(request.timeoutMs).toBeGreaterThan(30_000);
});

test("a second deletion brings the deadline forward", async () => {
  const { state, admin, reconcile } = scene(host("a", deletedWith(120_000)));
  admin.relocate.mockImplementation(() => new Promise(() => {}));
  await reconcile();
  state.pod = host("a", deletedWith(10_000));
  await reconcile();
  expect(admin.relocate.mock.calls.map(([{ timeoutMs }]) => timeoutMs <= 10_000)).toEqual([false, true]);
});

test("units left at the end of the grace period block the drain", async () => {
  const { admin, operations, reconcile } = scene(host("a", deletedWith(60_000)));
  admin.shutdown.mockResolvedValue({ parked: 1, abandoned: 2 });
  await reconcile();
  await expect.poll(() => operations.termination("a")).toMatchObject({ reason: "ForceStopped", parked: 1, left: 2 });
});

test("a termination that parks what no host can wake says so", async () => {
  const { admin, operations, reconcile } = scene(host("a", deletedWith(60_000)));
  const unwakeable = { reason: "Unreadable", count: 4, detail: "no host reads cart at stateVersion 2" };
  admin.relocate.mockImplementation(async (_, each) => each({ ...emptied, parked: 4, unwakeable }));
  await reconcile();
  await expect.poll(() => operations.termination("a")?.phase).toBe("Terminated");
  const view = {
    nowMs: 0,
    hosts: () => [host("a")],
    host: () => host("a"),
    relocation() {},
    termination: () => operations.termination("a"),
  };
  const status = planDrain(drain({ podName: "a" }), view);
  expect(status).toMatchObject({
    phase: "Blocked",
    reason: "Unreadable",
    parked: 4,
    message: expect.stringContaining(unwakeable.detail),
  });
  expect(noticesBetween(undefined, status)).toMatchObject([{ type: "Warning", reason: "Unreadable" }]);
});

test("a drained pod is marked first and never shut down, and is resumed once no drain holds it", async () => {
  const { state, admin, api, reconcile } = scene(host("a"), { claims: [claim("Relocating")] });
  await reconcile();
  expect(api.patch).toHaveBeenCalledBefore(admin.relocate);
  Object.assign(state, { pod: host("a", { cordonedBy: "drain" }), claims: [claim("Relocated")] });
  await reconcile();
  expect(admin.resume).not.toHaveBeenCalled();
  state.claims = [];
  await reconcile();
  expect(admin.resume).toHaveBeenCalledOnce();
  expect(api.patch.mock.lastCall[1].metadata.annotations).toEqual({ "handover.dev/cordoned-by": null });
  expect(admin.shutdown).not.toHaveBeenCalled();
});

test("a drain that somebody else's relocation has blocked does not cancel that one", async () => {
  const blocked = claim("Blocked");
  blocked.entry.reason = "OperationInProgress";
  const { admin, api, reconcile } = scene(host("a", { cordonedBy: "drain" }), { claims: [blocked] });
  await reconcile();
  expect(admin.resume).not.toHaveBeenCalled();
  expect(api.patch.mock.calls[0][1].metadata.annotations).toEqual({ "handover.dev/cordoned-by": null });
});

test("a deleted drain is cancelled before the next one starts, and only once while the pod's copy is old", async () => {
  const { admin, reconcile } = scene(host("a", { cordonedBy: "deleted" }), { claims: [claim("Relocating")] });
  await reconcile();
  await reconcile();
  expect(admin.resume).toHaveBeenCalledOnce();
  expect(admin.resume).toHaveBeenCalledBefore(admin.relocate);
});

test("a new leader takes the figures of a host that was emptied in between", async () => {
  const held = claim("Relocating");
  const { admin, operations, reconcile } = scene(host("a", { cordonedBy: "drain" }), { claims: [held] });
  admin.status.mockResolvedValue({ units: 0, host: { state: HostState.RELOCATED }, relocation: emptied });
  await reconcile();
  await expect.poll(() => operations.relocation("a", attemptOf(held.drain, held.entry))).toMatchObject({ moved: 9 });
  expect(admin.relocate).not.toHaveBeenCalled();
});

test("an eviction that a policy refuses is shown, and not repeated at once", async () => {
  const held = claim("Relocated", { whenEmpty: "Delete" });
  const { api, operations, reconcile } = scene(host("a"), { claims: [held] });
  api.create.mockRejectedValue(new ApiError(403, "a policy denied the request"));
  await reconcile();
  await reconcile();
  expect(api.create).toHaveBeenCalledOnce();
  expect(operations.relocation("a", attemptOf(held.drain, held.entry))).toMatchObject({ reason: "EvictionRefused" });
});

test("an emptied pod that a disruption budget holds is deleted", async () => {
  const { api, reconcile } = scene(host("a", { ready: false }), {
    claims: [claim("Relocated", { whenEmpty: "Delete" })],
  });
  api.create.mockRejectedValue(new ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget."));
  await reconcile();
  expect(api.delete).toHaveBeenCalledWith("/api/v1/namespaces/games/pods/a", "a");
});

test("what a terminating host has done is collected before it is shut down", async () => {
  const { admin, collect, reconcile } = scene(host("a", deletedWith(10_000)));
  await reconcile();
  await expect.poll(() => admin.shutdown).toHaveBeenCalled();
  expect(collect).toHaveBeenCalledAfter(admin.relocate);
  expect(collect).toHaveBeenCalledBefore(admin.shutdown);
});

test("a restarted sidecar is advised again", async () => {
  const { state, admin, reconcile } = scene(host("a"));
  await reconcile();
  await reconcile();
  state.pod = host("a", { restarts: 1 });
  await reconcile();
  expect(admin.advise).toHaveBeenCalledTimes(2);
});

test.each([
  ["the kubelet saw it end", { ended: true }, [], 1],
  ["the pod is merely missing", { gone: true }, [], 0],
  ["its successor has the same address", { ended: true }, [host("a", { uid: "next" })], 0],
  ["its successor has no address yet", { ended: true }, [host("a", { uid: "next", address: undefined })], 0],
])("a host's end is reported or not, when %s", async (_, changes, successors, reports) => {
  const { admin, reconcile } = scene(host("a", changes), { peers: [host("b"), ...successors] });
  await reconcile();
  expect(admin.reportEnded).toHaveBeenCalledTimes(reports);
});
