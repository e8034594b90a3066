import type { Random } from "../common/clock.ts";
import type { Log } from "../common/log.ts";
import type { AppWatch } from "./app-watch.ts";
import type { HostDirectory } from "./fleet/directory.ts";
import type { Lease } from "./fleet/lease.ts";
import type { Profile } from "./fleet/profile.ts";
import type { StoreSession } from "./fleet/store-session.ts";
import type { Guidance } from "./guidance.ts";
import type { Reporter } from "./health/reporter.ts";
import { Rebalancer } from "./lifecycle/rebalancer.ts";
import type { MoveUnits } from "./lifecycle/unit-mover.ts";
import { Lender } from "./releases/lender.ts";
import { Probation } from "./releases/probation.ts";
import { Trial } from "./releases/trial.ts";
import { weightOf } from "./routing/placement.ts";
import type { Scheduler } from "./scheduler.ts";
import type { FleetPolicy, Settings } from "./settings.ts";
import type { Residents } from "./units/residents.ts";

interface UpkeepNeeds {
  readonly incarnationId: string;
  readonly settings: Settings;
  readonly guidance: Guidance;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly random: Random;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly residents: Residents;
  readonly reporter: Reporter;
  readonly appWatch: AppWatch;
  readonly moveUnits: MoveUnits;
  readonly onAppGivenUp: (reason: string) => void;
}

/** What a serving host does for the fleet without being asked. */
export interface Upkeep {
  readonly probation: Probation;
  /** Resolves once the host has found its standing, if the store lets it. */
  start(): Promise<void>;
  onFleetChanged(): void;
}

export function wireUpkeep(needs: UpkeepNeeds): Upkeep {
  const { settings, guidance, residents, appWatch, reporter, onAppGivenUp } = needs;
  const { timings } = settings;
  const policy = (): FleetPolicy => guidance.policy;
  // A starved machine can keep a healthy app from answering for as long as it takes to count as hung.
  const isHung = (): boolean => appWatch.silentMs >= 2 * timings.hungMs;
  const types = [...residents.types.values()];
  const lender = new Lender({ ...needs, timings, policy });
  const rebalancer = new Rebalancer({
    ...needs,
    timings,
    weight: weightOf(needs.profile.info()),
    isWanted: () => policy().rebalances,
  });
  const probation = new Probation({
    ...needs,
    types,
    trial: new Trial({ ...needs, types, policy, isHung, awaitsAdvice: () => guidance.awaitsAdvice }),
    policy,
    isAppReady: () => guidance.isAppReady,
    onRejected() {
      if (isHung() && residents.size > 0) onAppGivenUp("the app does not answer, and its release is rejected");
      else void lender.giveBack();
    },
  });
  let hasStarted = false;
  return {
    probation,
    async start() {
      if (residents.types.size === 0) return;
      await probation.review();
      hasStarted = true;
      void rebalancer.run();
    },
    onFleetChanged() {
      reporter.onFleetChanged();
      rebalancer.onFleetChanged();
      lender.onFleetChanged();
      if (hasStarted) void probation.review();
    },
  };
}
