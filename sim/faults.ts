import type { Cause, Delays } from "./delays.ts";
import type { Oracle } from "./oracle.ts";
import { type Pod, type StoreMethod, storeTimeoutMs, timings, type World } from "./world.ts";

/** What happens to one store call. "late" reaches the store after its caller has given up on it. */
export type Mishap = "lost-request" | "lost-reply" | "late";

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

type Needs = World & {
  readonly oracle: Oracle;
  readonly delays: Delays;
  addPod(serves: boolean, version: string, revision: string): Pod;
};

/** Decides what goes wrong. */
export class Faults {
  /** Whether faults lie in wait for frames and store calls. */
  private isActive = false;
  private readonly ambushChance: number;
  private readonly mishapChance: number;
  private readonly faults: Fault[];
  private cutsLeft = 2;
  private erasLeft = 2;
  private hangsLeft = 1;
  private takeoverUntilMs = 0;
  private readonly world: Needs;

  constructor(world: Needs) {
    const { dice, profile } = world;
    this.world = world;
    this.ambushChance = dice.scale(0.003, 0.08);
    this.mishapChance = dice.chance(0.6) ? dice.scale(0.01, 0.2) : 0;
    const possible: Fault[] = [
      (pod) => this.reset(pod),
      (pod) => this.partition(pod),
      (pod) => this.stall(pod),
      () => this.storeOutage(),
      ...(profile.crashes
        ? [(pod: Pod) => this.crash(pod), (pod: Pod) => this.isolate(pod), (pod: Pod) => this.hang(pod)]
        : []),
    ];
    // Leaving kinds out lets the others come thick.
    this.faults = possible.filter(() => dice.chance(0.7));
    if (profile.fullStore) this.faults.push(() => this.fillStore());
    if (profile.eras) this.faults.push(() => this.newEra());
  }

  start(durationMs: number): void {
    const { dice, timeline, pods, profile } = this.world;
    if (!profile.faults) return;
    const plan = (count: number, withinMs: number): void => {
      for (; count > 0; count--) timeline.after(dice.between(0, withinMs), () => this.strike(dice.pick(pods)));
    };
    plan(dice.integer(0, 4), durationMs);
    if (profile.jamsForMs > 0) plan(dice.integer(0, 3), profile.jamsForMs);
    if (profile.lateCrash)
      timeline.after(dice.between(0.6, 1) * durationMs, () => {
        const host = dice.pick(this.world.hosts);
        if (host !== undefined) this.crash(host);
      });
    this.isActive = true;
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
    if (!dice.chance(this.mishapChance)) return undefined;
    const mishap = dice.pick<Mishap>(["lost-request", "lost-reply", "late"]);
    this.note(pod, `${method} meets the mishap ${mishap}`, storeTimeoutMs);
    if (method === "renew") this.prolongTakeover();
    return mishap;
  }

  private ambush(pod: Pod): void {
    const { dice, timeline } = this.world;
    if (dice.chance(this.ambushChance))
      timeline.after(dice.between(0, 2) * this.world.latencyMs(), () => this.isActive && this.strike(pod));
  }

  private strike(pod: Pod | undefined): void {
    if (pod?.isGone === false) this.world.dice.pick(this.faults)?.(pod);
  }

  /** `lastsMs` is how long the fault may hold anything up. */
  private note(pod: Pod | undefined, what: string, lastsMs: number, kind: Cause["kind"] = "fault"): void {
    const { timeline, faultsLastUntilMs } = this.world;
    if (kind === "fault") this.world.faultsLastUntilMs = Math.max(faultsLastUntilMs, timeline.nowMs + lastsMs);
    this.world.delays.explain({ kind }, lastsMs);
    this.world.trace(() => `*** ${pod?.name ?? "store"}: ${what}`);
  }

  /** How long the fleet may need from now to find a host dead, or to settle a new era: a lease, and two renewals. */
  private beginTakeover(): number {
    const { timeline, storeDownUntilMs, pods } = this.world;
    const storeBackAtMs = Math.max(timeline.nowMs, storeDownUntilMs, ...pods.map((pod) => pod.storeCutUntilMs));
    this.takeoverUntilMs = storeBackAtMs + timings.leaseMs + 2 * timings.renewMs;
    return this.takeoverUntilMs - timeline.nowMs;
  }

  /** A lease has to be seen to stand still with the store reachable throughout, so trouble with it restarts the wait. */
  private prolongTakeover(): void {
    const { timeline, delays } = this.world;
    if (timeline.nowMs < this.takeoverUntilMs) delays.explain({ kind: "fault" }, this.beginTakeover());
  }

  private reset(pod: Pod): void {
    const { meshConnections, dice } = this.world;
    this.note(pod, "connections reset", 0);
    for (const connection of Array.from(meshConnections)) {
      if ([connection.from, connection.to].includes(pod.sidecarProcess) && dice.chance(0.7)) connection.reset(dice);
    }
  }

  private partition(pod: Pod): void {
    const { dice, timeline } = this.world;
    const durationMs = dice.scale(20, 2 * timings.leaseMs);
    this.note(pod, `cut off from the mesh for ${durationMs.toFixed()} ms`, durationMs);
    this.troubleMesh(durationMs);
    pod.meshCutUntilMs = Math.max(pod.meshCutUntilMs, timeline.nowMs + durationMs);
    if (dice.chance(0.5)) this.reset(pod);
  }

  private stall(pod: Pod): void {
    const { dice } = this.world;
    // A stalled app is busy and not dead, however long it takes.
    const isApp = dice.chance(0.5) || this.cutsLeft-- <= 0;
    const durationMs = dice.scale(10, isApp ? 2 * timings.leaseMs : harmlessMs);
    this.note(pod, `${isApp ? "app" : "sidecar"} stalls for ${durationMs.toFixed()} ms`, durationMs);
    if (!isApp) this.troubleMesh(durationMs);
    (isApp ? pod.program.process : pod.sidecarProcess).stall(durationMs);
  }

  private troubleMesh(durationMs: number): void {
    const { world } = this;
    world.meshTroubleUntilMs = Math.max(world.meshTroubleUntilMs, world.timeline.nowMs + durationMs);
  }

  private fillStore(): void {
    const { dice, timeline, store, oracle } = this.world;
    if (store.isFull) return;
    const durationMs = dice.scale(50, timings.leaseMs);
    // Saves back off for as long again as they have been refused, and at least half a second.
    this.note(undefined, `full for ${durationMs.toFixed()} ms`, 2 * durationMs + 500);
    oracle.count("full stores");
    store.isFull = true;
    timeline.after(durationMs, () => (store.isFull = false));
  }

  private storeOutage(): void {
    const { dice, timeline } = this.world;
    const durationMs = dice.scale(20, 2 * timings.leaseMs);
    this.note(undefined, `down for ${durationMs.toFixed()} ms`, durationMs);
    this.world.storeDownUntilMs = Math.max(this.world.storeDownUntilMs, timeline.nowMs + durationMs);
    this.prolongTakeover();
    this.noteMissedEra();
  }

  private newEra(): void {
    const { dice, timeline, store, oracle } = this.world;
    if (this.erasLeft-- <= 0) return;
    const copy = dice.chance(0.7) ? store.copy() : undefined;
    const lostMs = copy === undefined ? 0 : dice.scale(1, 500);
    timeline.after(lostMs, () => {
      this.note(
        undefined,
        copy === undefined ? "wiped" : `rolled back by ${lostMs.toFixed()} ms`,
        this.beginTakeover(),
      );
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
    const what = `${isFrozen ? "frozen" : "cut off from the store"} for ${durationMs.toFixed()} ms`;
    // It may be the only host that can find another dead.
    const othersWaitMs = timeline.nowMs < this.takeoverUntilMs ? durationMs : 0;
    this.note(pod, what, Math.max(durationMs, othersWaitMs + this.beginTakeover()), "crash");
    pod.isHarmed = true;
    this.world.oracle.count("isolations");
    if (!isFrozen) return void (pod.storeCutUntilMs = timeline.nowMs + durationMs);
    pod.sidecarProcess.stall(durationMs);
    if (dice.chance(0.5)) pod.program.process.stall(durationMs + dice.between(-50, 50));
  }

  /** Blocks the app's event loop for longer than its sidecar puts up with. */
  private hang(pod: Pod): void {
    if (!pod.serves || this.hangsLeft-- <= 0) return;
    const durationMs = timings.hangLimitMs + this.world.dice.scale(100, 3_000);
    this.note(pod, `app hangs for ${durationMs.toFixed()} ms`, durationMs, "crash");
    pod.isHarmed = true;
    pod.program.process.stall(durationMs);
  }

  crash(pod: Pod, victim: string | undefined = this.world.dice.pick(["app", "sidecar", "both", "pod", "link"])): void {
    const { dice, timeline } = this.world;
    this.note(pod, `${victim} dies`, this.beginTakeover(), "crash");
    pod.isHarmed = true;
    const restart = (isAlive: () => boolean, start: () => void): void => {
      timeline.after(dice.scale(5, 1_000), () => pod.isGone || pod.isLeaving || isAlive() || start());
    };
    if (victim === "link") return pod.program.connection?.reset(dice);
    if (victim === "pod") {
      if (!pod.isLeaving)
        timeline.after(dice.scale(5, 1_000), () => this.world.addPod(pod.serves, pod.version, pod.revision));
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
}
