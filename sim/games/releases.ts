import { releaseOf } from "../../common/standing.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { defineActor, type Fleet, HandoverError, type HostOptions, type Self } from "../../sdk/index.ts";
import { isEmpty, positionOf } from "../../sidecar/fixtures/insides.ts";
import { onPurpose } from "../logs.ts";
import type { HostProgram, Scene } from "../scene.ts";
import { badVersion, fleetPolicy, type Pod, timings } from "../world.ts";
import type { Game, GameKind } from "./game.ts";

/** Each way to be bad, and how the fleet has to describe the release. */
const flaws = {
  unready: "NotReady NotReady",
  throws: "Rejected HandlerErrors",
  stalls: "Rejected HandlerErrors",
  crashes: "Rejected Crashed",
  hangs: "Rejected Hung",
  unrestorable: "Rejected RestoreFailed",
  renames: "Refused StateIncompatible",
  unreadable: "Refused StateIncompatible",
};
type Flaw = keyof typeof flaws;
const isFatal = (flaw: Flaw): boolean => flaw === "crashes" || flaw === "hangs";

const flock = Array.from({ length: 30 }, (_, index) => String(index));
/** From the bad release's start, the time in which it has to be judged and to have given everything back. */
const verdictMs = 10_000;
const stepMs = 400;

/**
 * Promise 10: a bad release is rolled out beside the good ones, which differ by a field and a timer. It serves the other
 * games too, and does them no harm.
 */
export const releases: GameKind = {
  share: 0.06,
  rollsOut: true,
  reaches: [
    ...Object.keys(flaws).map((flaw) => `releases: named as ${flaw}`),
    "releases: fields filled",
    "releases: told",
  ],
  setUp: (scene) => new Rollout(scene),
};

interface Sheep {
  wool: number;
  /** Only v2 knows of it. */
  bell?: { rings: number };
}

class Rollout implements Game {
  private readonly scene: Scene;
  private readonly flaw: Flaw;
  /** The sheep that have had a turn in the bad release. */
  private readonly touched = new Set<string>();
  private readonly wool = new Map<string, number>();
  private badSinceMs = Infinity;
  /** At some time no accepted host was there, and the bad release may then serve. */
  private wasUncovered = false;
  /** At some time the accepted hosts ran no object. */
  private hasFleetRested = false;
  private isOver = false;

  constructor(scene: Scene) {
    this.scene = scene;
    const { dice, profile } = scene;
    // Few runs with crashes are calm enough for a look at the status, so most of them get a fatal flaw.
    const wantsFatal = profile.crashes && dice.chance(0.7);
    this.flaw = dice.pick((Object.keys(flaws) as Flaw[]).filter((flaw) => isFatal(flaw) === wantsFatal))!;
  }

  onSidecar({ version, sidecar }: Pod): void {
    if (version === badVersion && this.flaw === "unready") void sidecar.admin.advise({ appUnready: true });
  }

  start(): void {
    this.step();
    this.watchCover();
  }

  serve(program: HostProgram): HostOptions {
    const { oracle } = this.scene;
    const { version } = program.pod;
    const flaw = version === badVersion ? this.flaw : undefined;
    const fail = (): never => {
      throw new Error(onPurpose);
    };
    const first = { v2: { wool: 0, bell: { rings: 0 } }, [badVersion]: flaw === "renames" && { fleece: 0 } }[version];
    const ring = (self: Pick<Self<Sheep>, "state">): number => ++self.state.bell!.rings;
    const sheep = defineActor({
      type: "sheep",
      state: () => (first || { wool: 0 }) as Sheep,
      ...(flaw === "unreadable" && { stateVersion: 2 }),
      ...(flaw === "unrestorable" && {
        stateVersion: 2,
        migrate: { from: { 1: fail }, to: { 1: (state: Sheep) => state } },
      }),
      timers: (version === "v2" ? { ring } : {}) as { ring: typeof ring },
      handlers: {
        shear: async (self) => {
          if (flaw !== undefined) await this.misbehave(self.id, program);
          if (version === "v2" && self.state.bell === undefined)
            oracle.fail(10, `sheep/${self.id} lacks the new field`);
          return ++self.state.wool;
        },
      },
      onVersionChange(self, { from }) {
        if (from === version) oracle.fail("sdk", `sheep/${self.id} was told of a change from ${version} to itself`);
        if (version !== "v2") return;
        oracle.count("releases: told");
        if (self.state.bell?.rings === 0) oracle.count("releases: fields filled");
        self.timers.set("ring", { afterMs: 1_500 });
      },
      onRecover() {},
    });
    return { actors: [sheep] };
  }

  async audit(fleet: Fleet): Promise<string | undefined> {
    if (!this.isOver) return "the bad release is still there";
    const failed = (await this.shearAll(fleet)).find((answer) => answer instanceof HandoverError);
    return failed && !this.wasUncovered ? `a sheep does not answer: ${failed.message}` : undefined;
  }

  private step(): void {
    const { timeline, callers, delays } = this.scene;
    if (timeline.nowMs >= this.badSinceMs + verdictMs) return this.end();
    timeline.after(stepMs, () => this.step());
    callers.after(0, (fleet) => this.shearAll(fleet));
    if (this.badSinceMs < Infinity || this.wool.size < flock.length) return;
    // Every host has to have reported its objects.
    this.badSinceMs = timeline.nowMs + timings.renewMs;
    timeline.after(timings.renewMs, () => this.scene.addPod(true, badVersion));
    // Whatever shares a host with a sheep that stalls or hangs may have to wait for the verdict.
    delays.explain({ kind: "drain" }, verdictMs);
  }

  private shearAll(fleet: Fleet): Promise<(HandoverError | void)[]> {
    const { oracle } = this.scene;
    const shear = (id: string): Promise<HandoverError | void> => {
      const before = this.wool.get(id) ?? 0;
      const onAnswer = (wool: unknown): void => {
        if ((wool as number) <= before) oracle.fail(7, `sheep/${id} answered ${before} and then ${String(wool)}`);
        this.wool.set(id, Math.max(wool as number, this.wool.get(id) ?? 0));
      };
      return fleet
        .actor("sheep", id)
        .request("shear", undefined, { timeoutMs: 4_000 })
        .then(onAnswer, (error: HandoverError) => error);
    };
    return Promise.all(flock.map(shear));
  }

  private async misbehave(id: string, { pod, process, connection }: HostProgram): Promise<void> {
    const { scene, flaw } = this;
    if (connection?.isBroken !== false) return;
    this.touched.add(id);
    const isAccepted = positionOf(pod.sidecar)?.standing === Standing.UNSPECIFIED;
    // Faults can keep every unit away from a trial, which then finds nothing.
    if (isAccepted && scene.delays.hasSeen(0, "fault", "crash")) this.wasUncovered = true;
    // So can a shutdown that has just parked them all.
    if (isAccepted && this.hasFleetRested) this.wasUncovered = true;
    if (flaws[flaw].startsWith("Refused")) scene.oracle.fail(10, `sheep/${id} has run in code that cannot read it`);
    // A host that has crashed is tried again if the accepted release has crashed too.
    const most = flaw === "unready" || flaw === "unrestorable" ? 0 : flock.length / 10;
    if (this.touched.size > most && !this.wasUncovered && !this.hasGoodCrashed())
      scene.oracle.fail(10, `a release that is ${flaw} has reached ${this.touched.size} of ${flock.length} sheep`);
    if (flaw === "throws") throw new Error(onPurpose);
    if (flaw === "crashes") scene.killApp(pod);
    if (flaw === "hangs") {
      pod.isHarmed = true;
      scene.delays.explain({ kind: "crash" }, verdictMs);
      process.stall(verdictMs);
    }
    if (flaw === "stalls" || flaw === "hangs") await new Promise(() => {});
  }

  private hasGoodCrashed(): boolean {
    return this.scene.pods.some(({ serves, version, isHarmed }) => serves && version !== badVersion && isHarmed);
  }

  private watchCover(): void {
    const { hosts, timeline } = this.scene;
    const covers = ({ sidecar }: Pod): boolean =>
      sidecar.admin.state() === HostState.SERVING && positionOf(sidecar)?.standing === Standing.UNSPECIFIED;
    // A host takes a while to hear that another serves.
    if (timeline.nowMs > this.badSinceMs - 2 * timings.renewMs) {
      const covering = hosts.filter(covers);
      this.wasUncovered ||= covering.length === 0;
      this.hasFleetRested ||= covering.every(({ sidecar }) => isEmpty(sidecar));
    }
    if (!this.isOver) timeline.after(20, () => this.watchCover());
  }

  /** Somebody looks at the status, and undoes the rollout. */
  private end(): void {
    const { pods, hosts, timeline, delays } = this.scene;
    const bad = pods.filter(({ version, isGone, isLeaving }) => version === badVersion && !isGone && !isLeaving);
    const hasStruck = isFatal(this.flaw) && this.touched.size > 0;
    const isCalm =
      !this.wasUncovered && !this.hasGoodCrashed() && (hasStruck || !delays.hasSeen(this.badSinceMs, "fault"));
    const [witness] = hosts;
    if (isCalm && witness !== undefined && !this.isOver)
      witness.sidecarProcess.defer(() => void this.checkStatus(witness));
    for (const pod of this.isOver ? bad : []) {
      delays.explain({ kind: "drain" }, fleetPolicy.trialMs);
      if (pod.sidecarProcess.isAlive) void pod.leave((sidecar) => sidecar.terminate());
      else pod.remove();
    }
    this.isOver = true;
    // A pod that has died may yet be replaced.
    timeline.after(2 * stepMs, () => this.end());
  }

  private async checkStatus({ sidecar }: Pod): Promise<void> {
    const { oracle, pods } = this.scene;
    const { releases, rejections } = await sidecar.admin.describeFleet();
    const status = releases.find((each) => releaseOf(each) === badVersion);
    // A release whose only host has died or hangs is left in the list of rejections alone.
    const rejection = rejections.find(({ release }) => release === badVersion);
    // A fault that kills the bad host gets it rejected as crashed, or takes it out of the table.
    if (pods.some(({ version, isHarmed }) => version === badVersion && isHarmed) && !isFatal(this.flaw)) return;
    // A fault can keep calls away from a trial until it is too late.
    if (status?.phase === "Accepted" && this.scene.delays.hasSeen(0, "fault", "crash")) return;
    // Other games' objects can fill a trial's share, and it then goes on until it has had a sheep.
    if (status?.phase === "OnTrial" && status.objects > 0 && this.touched.size === 0) return;
    oracle.expect(
      11,
      `the status of a release that is ${this.flaw}`,
      status === undefined ? `Rejected ${rejection?.reason}` : `${status.phase} ${status.reason}`,
      flaws[this.flaw],
    );
    if (status?.phase === "Rejected")
      oracle.expect(10, "the count of objects in a rejected release", status.objects, 0);
    oracle.count(`releases: named as ${this.flaw}`);
  }
}
