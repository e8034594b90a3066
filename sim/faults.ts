import { sleep } from "../common/clock.ts";
import type { Mishap, StoreMethod } from "./flaky-store.ts";
import type { Pod } from "./pod.ts";
import { timings, type World } from "./world.ts";

/** A fault strikes `pod`. Where it is set off by a frame, `pod` is one end of it. */
type Fault = (pod: Pod) => void;

/** The steps of a move, a start and a save. Faults lie in wait for these, since chance alone seldom hits them. */
const delicateSteps = new Set<string | undefined>(
  "offer offerAnswer chunk restored cutover swapped refused route carried activate claim swap park destroy assert register end".split(
    " ",
  ),
);

/** No fault of a run without crashes lasts longer, so that none of them outlasts a lease. */
const harmlessMs = 700;

/** Decides what goes wrong, and what the people who run the fleet do. */
export class Faults {
  isActive = false;
  private readonly ambushChance: number;
  private readonly mishapChance: number;
  private readonly faults: Fault[];
  private readonly operations: Fault[];
  private cutsLeft = 2;
  private erasLeft = 2;
  private readonly world: World;

  constructor(world: World) {
    const { dice, profile } = world;
    this.world = world;
    this.ambushChance = dice.scale(0.003, 0.08);
    this.mishapChance = dice.chance(0.6) ? dice.scale(0.01, 0.2) : 0;
    const possible: Fault[] = [
      (pod) => this.reset(pod),
      (pod) => this.partition(pod),
      (pod) => this.stall(pod),
      () => this.storeOutage(),
      ...(profile.crashes ? [(pod: Pod) => this.crash(pod), (pod: Pod) => this.isolate(pod)] : []),
    ];
    // Leaving kinds out lets the others come thick.
    this.faults = possible.filter(() => dice.chance(0.7));
    if (profile.eras) this.faults.push(() => this.newEra());
    this.operations = [
      (pod) => void this.relocate(pod),
      (pod) => void this.relocate(pod),
      (pod) => this.moveSome(pod),
      (pod) => this.replace(pod),
    ];
  }

  start(durationMs: number): void {
    const { dice, timeline, pods } = this.world;
    this.isActive = true;
    const plan = (count: number, actions: readonly Fault[], among: () => Pod[]): void => {
      for (let index = 0; index < count; index++) {
        timeline.after(dice.between(0, durationMs), () => this.strike(actions, dice.pick(among())));
      }
    };
    plan(dice.integer(1, 6), this.operations, () => this.world.hosts);
    plan(dice.integer(0, 4), this.faults, () => pods);
    timeline.after(durationMs, () => (this.isActive = false));
  }

  onFrame(kind: string | undefined, from: Pod, to: Pod): void {
    if (this.isActive && delicateSteps.has(kind)) this.ambush(this.world.dice.pick([from, to]));
  }

  onStoreCall(pod: Pod, method: StoreMethod): Mishap | undefined {
    const { dice } = this.world;
    if (!this.isActive) return undefined;
    if (delicateSteps.has(method)) this.ambush(pod);
    // A host whose renewals keep failing is as good as cut off.
    if (method === "renew" && !dice.chance(0.1)) return undefined;
    return dice.chance(this.mishapChance) ? dice.pick(["lost-request", "lost-reply", "late"]) : undefined;
  }

  private ambush(pod: Pod): void {
    const { dice, timeline } = this.world;
    if (dice.chance(this.ambushChance))
      timeline.after(dice.between(0, 2) * this.world.latencyMs(), () => this.strike(this.faults, pod));
  }

  private strike(actions: readonly Fault[], pod: Pod | undefined): void {
    if (this.isActive && pod?.isGone === false) this.world.dice.pick(actions)?.(pod);
  }

  private note(pod: Pod | undefined, what: string): void {
    this.world.trace(() => `*** ${pod?.name ?? "store"}: ${what}`);
  }

  private reset(pod: Pod): void {
    const { meshConnections, dice } = this.world;
    this.note(pod, "connections reset");
    for (const connection of Array.from(meshConnections)) {
      if ([connection.from, connection.to].includes(pod.sidecarProcess) && dice.chance(0.7)) connection.reset(dice);
    }
  }

  private partition(pod: Pod): void {
    const { dice, timeline } = this.world;
    const durationMs = dice.scale(20, 2 * timings.leaseMs);
    this.note(pod, `cut off from the mesh for ${durationMs.toFixed()} ms`);
    pod.meshCutUntilMs = Math.max(pod.meshCutUntilMs, timeline.nowMs + durationMs);
    if (dice.chance(0.5)) this.reset(pod);
  }

  private stall(pod: Pod): void {
    const { dice } = this.world;
    // A stalled app is busy and not dead, however long it takes.
    const isApp = dice.chance(0.5) || this.cutsLeft-- <= 0;
    const durationMs = dice.scale(10, isApp ? 2 * timings.leaseMs : harmlessMs);
    this.note(pod, `${isApp ? "app" : "sidecar"} stalls for ${durationMs.toFixed()} ms`);
    (isApp ? pod.program.process : pod.sidecarProcess).stall(durationMs);
  }

  private storeOutage(): void {
    const { dice, timeline } = this.world;
    const durationMs = dice.scale(20, 2 * timings.leaseMs);
    this.note(undefined, `down for ${durationMs.toFixed()} ms`);
    this.world.storeDownUntilMs = Math.max(this.world.storeDownUntilMs, timeline.nowMs + durationMs);
    this.noteMissedEra();
  }

  private newEra(): void {
    const { dice, timeline, store, oracle } = this.world;
    if (this.erasLeft-- <= 0) return;
    const copy = dice.chance(0.7) ? store.copy() : undefined;
    const lostMs = copy === undefined ? 0 : dice.scale(1, 500);
    timeline.after(lostMs, () => {
      this.note(undefined, copy === undefined ? "wiped" : `rolled back by ${lostMs.toFixed()} ms`);
      oracle.onNewEra();
      store.restart(copy);
      this.noteMissedEra();
    });
  }

  /** A new era waits one lease period for its hosts. An outage that uses that up is as bad as a crash. */
  private noteMissedEra(): void {
    const { oracle, pods, storeDownUntilMs, timeline } = this.world;
    if (!("eras" in oracle.counts) || storeDownUntilMs - timeline.nowMs < timings.leaseMs / 3) return;
    for (const pod of pods) pod.isHarmed = true;
  }

  private isolate(pod: Pod): void {
    const { dice, timeline } = this.world;
    const durationMs = dice.between(0.7, 2.5) * timings.leaseMs;
    const isFrozen = dice.chance(0.5);
    this.note(pod, `${isFrozen ? "frozen" : "cut off from the store"} for ${durationMs.toFixed()} ms`);
    pod.isHarmed = true;
    if (!isFrozen) return void (pod.storeCutUntilMs = timeline.nowMs + durationMs);
    pod.sidecarProcess.stall(durationMs);
    if (dice.chance(0.5)) pod.program.process.stall(durationMs + dice.between(-50, 50));
  }

  private crash(pod: Pod): void {
    const { dice, timeline } = this.world;
    const victim = dice.pick(["app", "sidecar", "both", "pod", "link"]);
    this.note(pod, `${victim} dies`);
    pod.isHarmed = true;
    const restart = (isAlive: () => boolean, start: () => void): void => {
      timeline.after(dice.scale(5, 1_000), () => pod.isGone || pod.isLeaving || isAlive() || start());
    };
    if (victim === "link") return pod.program.connection?.reset(dice);
    if (victim === "pod") {
      if (!pod.isLeaving) timeline.after(dice.scale(5, 1_000), () => this.world.addPod(pod.serves, pod.version));
      return pod.remove();
    }
    if (victim !== "app") {
      pod.sidecarProcess.kill();
      restart(
        () => pod.sidecarProcess.isAlive,
        () => pod.startSidecar(),
      );
    }
    if (victim !== "sidecar") {
      pod.program.process.kill();
      restart(
        () => pod.program.process.isAlive,
        () => pod.startApp(),
      );
    }
  }

  private async relocate(pod: Pod): Promise<void> {
    const { dice, hosts } = this.world;
    const { sidecar, sidecarProcess } = pod;
    if (!sidecarProcess.isAlive || sidecarProcess.backlog !== undefined) return;
    this.note(pod, "relocate");
    const targetVersion = dice.pick(hosts)?.version;
    const relocating = sidecar.admin.relocate({ targetVersion, timeoutMs: dice.pick([15, 200, 1_500]) });
    await (dice.chance(0.2) ? sleep(sidecarProcess, dice.scale(1, 50)) : relocating);
    await sleep(sidecarProcess, dice.scale(1, 300));
    this.note(pod, "resume");
    await sidecar.admin.resume();
  }

  private moveSome(pod: Pod): void {
    if (!pod.sidecarProcess.isAlive || pod.sidecarProcess.backlog !== undefined) return;
    this.note(pod, "move some");
    pod.sidecar.admin.move({ count: this.world.dice.integer(1, 3), timeoutMs: 500 }).catch(() => {});
  }

  private replace(pod: Pod): void {
    const { dice, timeline, profile } = this.world;
    if (!pod.sidecarProcess.isAlive || pod.sidecarProcess.backlog !== undefined) return;
    const version = dice.pick([pod.version, "v2"]);
    const shutsDown = profile.parking && dice.chance(0.4);
    const surges = !profile.parking || dice.chance(0.5);
    this.note(pod, `${shutsDown ? "shut down" : "terminate"}, and replace by ${version}`);
    timeline.after(surges ? 0 : dice.scale(10, 2_000), () => this.world.addPod(true, version));
    void pod.sidecar.admin.advise({
      wantedVersion: version,
      replacementComing: surges,
      wantedHosts: dice.integer(0, 2),
    });
    void pod.leave((sidecar) => (shutsDown ? sidecar.admin.shutdown({}) : sidecar.terminate()));
  }
}
