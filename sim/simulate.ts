import { limits } from "../common/limits.ts";
import type { Address } from "../sdk/index.ts";
import { unsettledIn } from "../sidecar/fixtures/insides.ts";
import { type Audit, keyOf, refTo } from "./game.ts";
import { gracePeriodMs } from "./pod.ts";
import { Players } from "./sessions.ts";
import { Workload } from "./workload.ts";
import { timings, type Tracer, World } from "./world.ts";

export interface Run {
  /** Undefined if every promise held. */
  readonly violation: string | undefined;
  readonly steps: number;
  readonly counts: Readonly<Record<string, number>>;
}

const usualLimits = { ...limits };
/** Small enough that a few messages fill them. */
const tightLimits = {
  mailboxMessages: 3,
  inFlightMessages: 3,
  creditMessages: 2,
  chunkBytes: 100,
  transferWindowBytes: 200,
  claimBytes: 1,
  noticeBacklogBytes: 600,
  fullMeshBatchBytes: 100,
};
const patienceMs = 90_000;

/** Runs the real sidecar and SDK through the fleet, workload and faults that `seed` picks. One run at a time. */
export async function simulate(seed: number, tracer?: Tracer): Promise<Run> {
  const world = new World(seed, tracer);
  const { dice, oracle, timeline } = world;
  const onRejection = (error: unknown): void =>
    oracle.fail("settling", error instanceof Error ? String(error.stack) : String(error));
  process.on("unhandledRejection", onRejection);
  Object.assign(limits, dice.chance(0.4) ? tightLimits : {});
  try {
    await play(world);
  } catch (error) {
    onRejection(error);
  } finally {
    // Node reports a rejection that nobody handled only between turns of its own event loop.
    await new Promise(setImmediate);
    Object.assign(limits, usualLimits);
    process.off("unhandledRejection", onRejection);
  }
  return { violation: oracle.violation?.message, steps: timeline.steps, counts: oracle.counts };
}

async function play(world: World): Promise<void> {
  const { dice, oracle, timeline, faults } = world;
  const runFor = (durationMs: number, isDone: () => boolean = () => false): Promise<void> =>
    timeline.run(
      timeline.nowMs + durationMs,
      () => oracle.violation !== undefined || isDone(),
      () => oracle.afterStep(),
    );
  /** Runs until nothing is amiss any more. */
  const settle = async (
    promise: number | "settling",
    amiss: () => string | undefined | Promise<string | undefined>,
  ): Promise<void> => {
    const deadlineMs = timeline.nowMs + patienceMs;
    for (let pauseMs = 50; oracle.violation === undefined; pauseMs *= 1.3) {
      const problem = await amiss();
      if (problem === undefined) return;
      if (timeline.nowMs >= deadlineMs) return oracle.fail(promise, problem);
      await runFor(pauseMs);
    }
  };

  world.trace(() => JSON.stringify(world.profile));
  for (let count = dice.integer(1, 3); count > 0; count--) world.addPod(true);
  for (let count = dice.integer(1, 2); count > 0; count--) world.addPod(false);
  await settle("settling", () => unsettled(world));
  const workload = new Workload(world);
  const durationMs = dice.scale(200, 1_500);
  workload.start(durationMs);
  faults.start(durationMs);
  const players = world.profile.sessions ? new Players(world, durationMs) : undefined;
  await runFor(durationMs + 500);

  world.trace(() => "*** the faults have stopped");
  await settle(4, () => players?.unfinished());
  await settle("settling", () => unsettled(world));
  const calmAtMs = timeline.nowMs;
  let audits = new Map<string, Audit>();
  const askAll = async (): Promise<string | undefined> => {
    const ticked = new Map(oracle.tickedAtMs);
    let answer: Map<string, Audit> | string | undefined;
    void auditAll(world, workload.objects).then((result) => (answer = result));
    await runFor(patienceMs, () => answer !== undefined);
    if (typeof answer !== "object") return answer ?? "an audit was never answered";
    audits = answer;
    const idle = [...audits].find(([key, { beats }]) => beats && (ticked.get(key) ?? 0) < calmAtMs);
    return (
      checkCompany(audits, !oracle.isLossy) ?? oracle.unfinished() ?? (idle && `the timer of ${idle[0]} has stopped`)
    );
  };
  await settle(2, askAll);
  await settle("settling", () => unsettled(world));

  world.trace(() => "*** every host terminates");
  const { hosts } = world;
  if (!dice.chance(0.3) || oracle.violation !== undefined) return;
  for (const pod of hosts) void pod.leave((sidecar) => sidecar.terminate());
  await runFor(gracePeriodMs, () => hosts.every(({ isGone }) => isGone));
  if (!hosts.every(({ isGone }) => isGone)) oracle.fail(6, "a host outlasted its grace period");
  world.addPod(true);
  await settle("settling", () => unsettled(world));
  await settle(6, askAll);
}

/** What is still in motion, if anything. */
function unsettled({ pods, hosts, timeline, storeDownUntilMs }: World): string | undefined {
  if (hosts.length === 0 || !pods.some(({ serves, isGone }) => !serves && !isGone)) return "a pod is missing";
  for (const {
    name,
    isGone,
    isLeaving,
    serves,
    sidecar,
    sidecarProcess,
    program,
    meshCutUntilMs,
    storeCutUntilMs,
  } of pods) {
    if (isGone) continue;
    const isStalled = sidecarProcess.backlog !== undefined || program.process.backlog !== undefined;
    if (isLeaving || isStalled || timeline.nowMs < Math.max(meshCutUntilMs, storeCutUntilMs, storeDownUntilMs))
      return `${name} is disturbed`;
    if (!sidecarProcess.isAlive || program.connection?.isBroken !== false) return `${name} is not running`;
    const inMotion = unsettledIn(sidecar, pods.filter((pod) => !pod.isGone).length);
    if (inMotion !== undefined) return `${name} ${inMotion}`;
    if (serves && program.app.host.state !== "Serving") return `${name} is ${program.app.host.state}`;
  }
  return undefined;
}

async function auditAll({ pods }: World, objects: readonly Address[]): Promise<Map<string, Audit> | string> {
  const caller = pods.find(({ serves, isGone }) => !serves && !isGone)?.program.app.host;
  if (caller === undefined) return "there is no caller";
  const audits = new Map<string, Audit>();
  let problem: string | undefined;
  const ask = async (object: Address): Promise<void> => {
    try {
      audits.set(
        keyOf(object),
        (await refTo(caller, object).request("audit", undefined, { timeoutMs: 10 * timings.leaseMs })) as Audit,
      );
    } catch (error) {
      const { code, message } = error as { code: string; message: string };
      if (code !== "NotFound" && code !== "SetAside") problem = `${keyOf(object)} does not answer: ${code}: ${message}`;
    }
  };
  await Promise.all(objects.map(ask));
  return problem ?? audits;
}

/** Each player is in one room at most, that room knows it, and the callbacks have said the same. */
function checkCompany(audits: ReadonlyMap<string, Audit>, isStrict: boolean): string | undefined {
  if (!isStrict) return undefined;
  for (const [key, { company, told }] of audits) {
    const stranger = company.find((other) => audits.get(other)?.company.includes(key) !== true);
    if (stranger !== undefined) return `${key} is with ${stranger}, which does not know it`;
    if (company.toSorted().join() !== told.toSorted().join())
      return `${key} is with [${company.join()}], and was told [${told.join()}]`;
  }
  return undefined;
}
