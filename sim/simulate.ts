import { limits } from "../common/limits.ts";
import { unsettledIn } from "../sidecar/fixtures/insides.ts";
import { auditAll } from "./audit.ts";
import { Cast } from "./cast.ts";
import { Operations } from "./operations.ts";
import type { Rule } from "./oracle.ts";
import { gracePeriodMs, type Tracer, type World } from "./world.ts";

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
  const world = new Cast(seed, tracer);
  const { profile, oracle, timeline } = world;
  const onRejection = (error: unknown): void =>
    oracle.fail("settling", error instanceof Error ? String(error.stack) : String(error));
  process.on("unhandledRejection", onRejection);
  Object.assign(limits, profile.tightLimits ? tightLimits : {});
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

async function play(world: Cast): Promise<void> {
  const { dice, oracle, timeline, faults, delays, callers, clients, games, profile } = world;
  const runFor = (durationMs: number, isDone: () => boolean = () => false): Promise<void> =>
    timeline.run(
      timeline.nowMs + durationMs,
      () => oracle.violation !== undefined || isDone(),
      () => oracle.afterStep(),
    );
  /** Runs until nothing is amiss any more. */
  const settle = async (
    rule: Rule,
    amiss: () => string | undefined | Promise<string | undefined>,
    withinMs: number = patienceMs,
  ): Promise<void> => {
    const deadlineMs = timeline.nowMs + withinMs;
    for (let pauseMs = 50; oracle.violation === undefined; pauseMs *= 1.3) {
      const problem = await amiss();
      if (problem === undefined) return;
      if (timeline.nowMs >= deadlineMs) return oracle.fail(rule, problem);
      await runFor(pauseMs);
    }
  };

  world.trace(() => JSON.stringify({ games: [...games.keys()], ...profile }));
  for (let count = dice.integer(1, 3); count > 0; count--) world.addPod(true, dice.pick(["v1", "v1", "v2"]));
  for (let count = dice.integer(1, 2); count > 0; count--) world.addPod(false);
  await settle("settling", () => unsettled(world));
  const durationMs = dice.scale(200, 1_500);
  const operations = new Operations(world);
  callers.start(durationMs, world.objects);
  for (const part of [...games.values(), clients, faults, operations]) part.start?.(durationMs);
  await runFor(durationMs + 500 + profile.jamsForMs);

  world.trace(() => "*** the faults have stopped");
  await settle(4, () => clients.unfinished(), Math.max(patienceMs, clients.connectMs));
  await settle(8, () => delays.unfinished());
  await settle("settling", () => callers.unfinished() ?? unsettled(world));
  const calmAtMs = timeline.nowMs;
  const askAll = async (): Promise<string | undefined> => {
    let answer: { amiss: string | undefined } | undefined;
    void auditAll(world, calmAtMs).then((amiss) => (answer = { amiss }));
    await runFor(patienceMs, () => answer !== undefined);
    return answer === undefined ? "an audit was never answered" : (answer.amiss ?? delays.unfinished());
  };
  await settle(oracle.mayHaveCrashed ? 7 : 2, askAll);
  await settle("settling", () => unsettled(world));

  world.trace(() => "*** every host terminates");
  const { hosts } = world;
  if (!dice.chance(0.3) || oracle.violation !== undefined) return;
  for (const pod of hosts) void operations.stop(pod, "terminate");
  await runFor(gracePeriodMs, () => hosts.every(({ isGone }) => isGone));
  if (!hosts.every(({ isGone }) => isGone)) oracle.fail(6, "a host outlasted its grace period");
  world.addPod(true, dice.pick(["v1", "v2"]));
  await settle("settling", () => unsettled(world));
  await settle(6, askAll);
}

/** What is still in motion, if anything. */
function unsettled({ store, pods, hosts, timeline, storeDownUntilMs }: World): string | undefined {
  if (store.isFull) return "the store is full";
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
