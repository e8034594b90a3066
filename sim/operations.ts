import { sleep } from "../common/clock.ts";
import { releaseOf } from "../common/standing.ts";
import { Standing } from "../proto/gen/handover/model/v1/model_pb.ts";
import { HandoverError, type Host, type HostStatus, type Relocation } from "../sdk/index.ts";
import { positionOf } from "../sidecar/fixtures/insides.ts";
import type { Cause, Terms } from "./delays.ts";
import { planInspections } from "./inspections.ts";
import type { Scene } from "./scene.ts";
import { gracePeriodMs, type Pod } from "./world.ts";

/** A termination waits this long for a replacement that is said to be coming. */
const replacementMs = 5_000;
/** It also keeps trying hosts that refuse its units, for this long. */
const refusalsMs = 5_000;

const attentionMs = 500;

interface RelocationOptions {
  readonly targetVersion: string | undefined;
  readonly timeoutMs: number;
}

type Stop = "terminate" | "shut down" | "shutdown()" | "close()";

/** What the people who run the fleet do, through a sidecar's admin service or its app's own handle. */
export class Operations {
  /** How many operations have begun on each pod, and how many of them are under way. */
  private readonly tallies = new Map<Pod, { begun: number; running: number }>();
  private readonly world: Scene;

  constructor(world: Scene) {
    this.world = world;
  }

  start(durationMs: number): void {
    const { dice, timeline, profile } = this.world;
    const operations = [
      (pod: Pod) => this.relocateByAdmin(pod),
      (pod: Pod) => this.relocateByApp(pod),
      (pod: Pod) => this.moveSome(pod),
      ...(profile.jamsForMs > 0 ? [] : [(pod: Pod) => this.replace(pod)]),
    ];
    const plan = (count: number, withinMs: number): void => {
      for (; count > 0; count--) {
        timeline.after(dice.between(0, withinMs), () => {
          const pod = dice.pick(this.world.hosts);
          if (pod?.sidecarProcess.isAlive && pod.sidecarProcess.backlog === undefined) void dice.pick(operations)!(pod);
        });
      }
    };
    plan(dice.integer(1, 6), durationMs);
    planInspections(this.world, durationMs + profile.jamsForMs);
    if (profile.probation) this.attend();
    if (profile.jamsForMs > 0) plan(dice.integer(0, 3), profile.jamsForMs);
  }

  /** Ends a pod in good order. */
  async stop(pod: Pod, how: Stop, allowanceMs: number = 0): Promise<void> {
    const { delays, hasPinnedType, profile } = this.world;
    this.note(pod, how);
    if (how === "terminate" && profile.fillsHosts) allowanceMs += refusalsMs;
    if (how === "terminate" && hasPinnedType) allowanceMs += gracePeriodMs / 2;
    await this.drain(pod, async (drain) => {
      const leaving = pod.leave(async (sidecar) => {
        if (how === "terminate") return sidecar.terminate();
        if (how !== "shut down") await this.inApp(pod, (host) => this.stopByApp(pod, host, how));
        return sidecar.shutdown ?? sidecar.admin.shutdown({});
      });
      await delays.time(`the end of ${pod.name}`, leaving, { drain, allowanceMs, process: pod.sidecarProcess });
    });
  }

  /** Faults and a game's own errors can get a good release rejected. Somebody then promotes it. */
  private attend(): void {
    const { hosts, timeline, delays, oracle } = this.world;
    timeline.after(attentionMs, () => this.attend());
    // If the last accepted host goes in the middle of a trial, its objects wait for the verdict.
    const hasAccepted = hosts.some(({ sidecar }) => positionOf(sidecar)?.standing === Standing.UNSPECIFIED);
    for (const pod of hosts) {
      const { standing, cause } = positionOf(pod.sidecar) ?? {};
      if (standing === Standing.ON_TRIAL) delays.explain({ kind: hasAccepted ? "holdout" : "drain" }, attentionMs);
      if (standing !== Standing.REJECTED && standing !== Standing.STAND_IN) continue;
      this.note(pod, `is promoted, after ${cause?.message}`);
      oracle.count("good releases promoted");
      if (oracle.isExact && cause?.code !== "HandlerErrors" && !delays.hasSeen(0, "fault"))
        oracle.fail(10, `${pod.name} was rejected as ${cause?.code}, and nothing was wrong with it`);
      delays.explain({ kind: "drain" }, attentionMs);
      const release = releaseOf(pod.sidecar.settings);
      pod.sidecarProcess.defer(() => void pod.sidecar.admin.judge({ release, accepts: true }).catch(() => {}));
    }
  }

  private note(pod: Pod, what: string): void {
    this.world.trace(() => `*** ${pod.name}: ${what}`);
  }

  /** `isAlone` says whether the pod has been left to this operation. */
  private async drain(pod: Pod, operate: (drain: Cause, isAlone: () => boolean) => Promise<void>): Promise<void> {
    const tally = this.tallies.get(pod) ?? { begun: 0, running: 0 };
    this.tallies.set(pod, tally);
    const number = ++tally.begun;
    const isFirst = ++tally.running === 1;
    const drain: Cause = { kind: "drain" };
    const close = this.world.delays.open(drain, pod.sidecarProcess);
    await operate(drain, () => isFirst && tally.begun === number && !pod.isHarmed);
    tally.running--;
    close();
  }

  /** Resolves when `use` has ended or the app has died. */
  private inApp(pod: Pod, use: (host: Host) => Promise<void>): Promise<void> {
    const { process, app } = pod.program;
    const { oracle } = this.world;
    return new Promise((resolve) => {
      if (!process.isAlive) return resolve();
      const failed = (error: unknown): void => {
        // An app has no sidecar between two connections, and after its host has stopped.
        const isCutOff = pod.isHarmed || pod.isLeaving || app.host.state === "Preparing";
        if (!(error instanceof HandoverError) || !isCutOff)
          oracle.fail("sdk", `${pod.name}'s handle: ${String(error)}`);
      };
      process.onDeath.add(resolve);
      // `serve` gives an app its handle only once the host is serving.
      process.defer(() =>
        app.host.state === "Preparing" ? resolve() : void use(app.host).catch(failed).then(resolve),
      );
    });
  }

  private relocationOptions(pod: Pod): RelocationOptions {
    const { dice, hosts } = this.world;
    const targetVersion = dice.pick(hosts)?.version;
    const timeoutsMs = this.hasTarget(pod, targetVersion) ? [15, 200, 1_500, 8_000] : [15, 200, 700];
    return { targetVersion, timeoutMs: dice.pick(timeoutsMs)! };
  }

  private hasTarget(pod: Pod, version: string | undefined): boolean {
    const { hosts, profile } = this.world;
    return !profile.fillsHosts && hosts.some((other) => other !== pod && other.version === version);
  }

  /** A drain with no target waits for one until its deadline. */
  private timeDrain<Result>(
    pod: Pod,
    { targetVersion }: RelocationOptions,
    terms: Terms,
    drain: Promise<Result>,
  ): Promise<Result> {
    const mayWait = (): boolean => !this.hasTarget(pod, targetVersion);
    return this.world.delays.time(`the drain of ${pod.name}`, drain, { ...terms, mayWait });
  }

  private relocateByAdmin(pod: Pod): Promise<void> {
    const { dice } = this.world;
    const { sidecar, sidecarProcess: process } = pod;
    this.note(pod, "relocate");
    return this.drain(pod, async (drain) => {
      const options = this.relocationOptions(pod);
      const relocating = this.timeDrain(pod, options, { drain, process }, sidecar.admin.relocate(options));
      await (dice.chance(0.2) ? sleep(process, dice.scale(1, 50)) : relocating);
      await sleep(process, dice.scale(1, 300));
      this.note(pod, "resume");
      await sidecar.admin.resume();
    });
  }

  private relocateByApp(pod: Pod): Promise<void> {
    const { dice, oracle } = this.world;
    const { process } = pod.program;
    const { targetVersion, timeoutMs } = this.relocationOptions(pod);
    this.note(pod, "relocate()");
    return this.drain(pod, (drain, isAlone) =>
      this.inApp(pod, async (host) => {
        const relocating = host.relocate({ targetVersion, timeoutMs });
        const relocation = await this.timeDrain(pod, { targetVersion, timeoutMs }, { drain, process }, relocating);
        const status = await host.status();
        if (isAlone()) this.checkRelocation(pod, relocation, status);
        await sleep(process, dice.scale(1, 300));
        this.note(pod, "resume()");
        await host.resume();
        const { state } = await host.status();
        if (isAlone()) oracle.expect(11, `the state of ${pod.name} after resume()`, state, "Serving");
      }),
    );
  }

  private checkRelocation(pod: Pod, relocation: Relocation, status: HostStatus): void {
    const { oracle, delays, hasPinnedType } = this.world;
    const { outcome, reason, detail, moved, remaining } = relocation;
    const { hostId, appVersion, state, actors, spots, pinnedUnits, queuedMessages, storeReachable } = status;
    const expect = (what: string, actual: unknown, expected: unknown): void =>
      oracle.expect(11, `after a drain that ended as ${outcome}, ${what} of ${pod.name}`, actual, expected);
    oracle.count(`drains ended as ${reason || outcome}`);
    if (moved > 0) oracle.count("drains that moved units");
    expect("the name", [hostId, appVersion], [pod.name, pod.version]);
    if (!hasPinnedType) expect("the count of pinned units", pinnedUnits, 0);
    if (!delays.hasSeen(0, "fault", "crash")) expect("storeReachable", storeReachable, true);
    if (outcome === "Blocked") return expect("that there is a reason", reason !== "" && detail !== "", true);
    expect("the state", state, "Relocated");
    expect("what is left", [remaining, actors, spots, queuedMessages], [0, 0, 0, 0]);
  }

  private moveSome(pod: Pod): Promise<void> {
    this.note(pod, "move some");
    const moving = { count: this.world.dice.integer(1, 3), timeoutMs: 500 };
    return this.drain(pod, async () => {
      await pod.sidecar.admin.move(moving).catch(() => {});
    });
  }

  private replace(pod: Pod): Promise<void> {
    const { dice, timeline, profile, delays } = this.world;
    const version = dice.pick(["v1", "v2"]);
    const revision = profile.probation ? dice.pick(["", "a", "b"])! : "";
    const shutsDown = profile.parking && dice.chance(0.4);
    const surges = !profile.parking || dice.chance(0.5);
    const afterMs = surges ? 0 : dice.scale(10, 2_000);
    this.note(pod, `is replaced by ${version} in ${afterMs.toFixed()} ms`);
    timeline.after(afterMs, () => this.world.addPod(true, version, revision));
    delays.explain({ kind: "drain" }, afterMs);
    const wantedHosts = dice.integer(0, 2);
    void pod.sidecar.admin.advise({
      wantedVersion: version,
      wantedRevision: revision,
      replacementComing: surges,
      wantedHosts,
    });
    if (shutsDown) return this.stop(pod, dice.pick(["shut down", "shutdown()", "close()"]));
    return this.stop(pod, "terminate", surges ? replacementMs : 0);
  }

  private async stopByApp(pod: Pod, host: Host, how: Stop): Promise<void> {
    const { oracle } = this.world;
    if (how === "close()") return host.close();
    const { outcome, parked, abandoned } = await host.shutdown({ timeoutMs: gracePeriodMs });
    if (parked > 0) oracle.count("shutdowns that parked units");
    if (!pod.isHarmed) oracle.expect(6, `the shutdown of ${pod.name}`, [outcome, abandoned], ["Stopped", 0]);
    await host.stopped;
    oracle.expect(11, `the state of ${pod.name} once it has stopped`, host.state, "Stopped");
  }
}
