import type { Clock } from "../common/clock.ts";
import { createAdviseRequest } from "../proto/gen/handover/admin/v1/admin_format.ts";
import type { OperatorAdvice } from "./lifecycle/targets.ts";
import type { FleetPolicy, Settings } from "./settings.ts";

/** How long a new sidecar takes its app for unready, while it waits to hear from the operator. */
const firstAdviceMs = 5_000;
/** The operator repeats its advice well within this time. Unknown readiness counts as ready. */
const readinessMs = 30_000;

/** The operator's latest advice, and what follows from it and from the lack of any. It outlives the incarnations. */
export class Guidance {
  advice: OperatorAdvice = createAdviseRequest({});
  private advisedAtMs: number | undefined;
  private readonly startedAtMs: number;
  private readonly settings: Settings;
  private readonly clock: Pick<Clock, "now">;

  constructor(settings: Settings, clock: Pick<Clock, "now">) {
    this.settings = settings;
    this.clock = clock;
    this.startedAtMs = clock.now();
  }

  take(advice: OperatorAdvice): void {
    this.advice = advice;
    this.advisedAtMs = this.clock.now();
  }

  get awaitsAdvice(): boolean {
    return this.settings.hasOperator === true && this.advisedAtMs === undefined;
  }

  get isAppReady(): boolean {
    if (this.awaitsAdvice) return this.clock.now() - this.startedAtMs >= firstAdviceMs;
    return !this.advice.appUnready || this.clock.now() - (this.advisedAtMs ?? 0) >= readinessMs;
  }

  get policy(): FleetPolicy {
    const [own, advised] = [this.settings.policy, this.advice.settings];
    return {
      trialShare: advised?.trialShare ?? own.trialShare,
      trialMs: advised?.trialMs ?? own.trialMs,
      holds: advised?.holds ?? own.holds,
      rebalances: advised?.rebalances ?? own.rebalances,
    };
  }
}
