import { type Failure, failure, messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import { type Caller, type Registration, type Store, StoreRefusal } from "../store/store.ts";
import type { Profile } from "./profile.ts";

export type StoreCall<Answer> = (store: Store, caller: Caller) => Promise<Answer>;
/** Makes one store call, and throws if it is not answered. */
export type Ask = <Answer>(call: StoreCall<Answer>) => Promise<Answer>;

const retryMs = 100;
const fullReportMs = 60_000;
/** Longer than the longest pause before a refused save is tried again. */
const fullForMs = 15_000;
const never = <Answer>(): Promise<Answer> => new Promise(() => {});

interface StoreSessionNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly store: Store;
  readonly profile: Profile;
  /** What this host tells a store that has begun a new era, and may have forgotten it. */
  memories(): Registration["returning"];
  assertOwnership(ask: Ask): Promise<void>;
  /** This host has registered in the new era, and has asserted what it owns. */
  onReturned(): void;
  /** The store says that the fleet has marked this incarnation dead. */
  onDead(): void;
}

/** One incarnation's dealings with the store: its era, its barrier, and the repeating of calls until they are answered. */
export class StoreSession {
  era = "";
  /** The cause of the latest error, until a call succeeds. */
  private latestError: string | undefined;
  /** The cause of the latest error of each call that is being repeated. */
  private readonly stuck = new Map<object, string>();
  private barrier = 0;
  private operations = 0;
  private foundFullAtMs = -Infinity;
  private fullReportedAtMs = -Infinity;
  private returning: Promise<void> | undefined;
  private readonly needs: StoreSessionNeeds;

  constructor(needs: StoreSessionNeeds) {
    this.needs = needs;
  }

  /** Why the store does not answer. It can answer some calls and not others, as when it lacks replicas. */
  get trouble(): string | undefined {
    return this.latestError ?? this.stuck.values().next().value;
  }

  /** The store has refused something for lack of room, a short while ago. */
  get isFull(): boolean {
    return this.needs.scheduler.now() - this.foundFullAtMs < fullForMs;
  }

  newOperation(): string {
    return `${this.needs.incarnationId}.${++this.operations}`;
  }

  /** The failure for something that a full store has refused. Logs the cause, at most once a minute. */
  reportFull(consequence: string, mayHaveRun: boolean): Failure {
    const { scheduler, log } = this.needs;
    this.foundFullAtMs = scheduler.now();
    if (scheduler.now() - this.fullReportedAtMs >= fullReportMs) {
      this.fullReportedAtMs = scheduler.now();
      log.error({ consequence }, "the store is full, so no object can be created and no state can grow");
    }
    return failure("StoreUnavailable", `the store is full (Redis is at maxmemory), so ${consequence}`, mayHaveRun);
  }

  async register(): Promise<void> {
    const { incarnationId, timings } = this.needs;
    const registration = {
      incarnation: incarnationId,
      info: this.needs.profile.encodedInfo(),
      leaseMs: timings.leaseMs,
    };
    this.era = (await this.run((store) => store.register(registration))).era;
  }

  /** Repeats `call` until the store answers it. Never resolves once the incarnation has ended. */
  async run<Answer>(call: StoreCall<Answer>): Promise<Answer> {
    for (;;) {
      try {
        const answer = await this.attempt(call);
        if (this.stuck.size > 0) this.stuck.delete(call);
        return answer;
      } catch (error) {
        if (error instanceof StoreRefusal) this.stuck.delete(call);
        else this.stuck.set(call, messageOf(error));
        await this.needs.scheduler.sleep(retryMs);
      }
    }
  }

  /** Like `run`, but throws when the store cannot be reached or its era has not settled. */
  async attempt<Answer>(call: StoreCall<Answer>): Promise<Answer> {
    for (;;) {
      while (this.returning !== undefined) await this.returning;
      const era = this.era;
      try {
        const answer = await this.once(call);
        // An answer from an era that has since ended may describe a write that is lost.
        if (era === this.era && this.returning === undefined) return answer;
      } catch (error) {
        if (!(error instanceof StoreRefusal) || error.reason === "unsettled") throw error;
        if (error.reason === "stale-era" && era === this.era) this.returning ??= this.returnToNewEra();
      }
    }
  }

  private async once<Answer>(call: StoreCall<Answer>): Promise<Answer> {
    const { needs, era, barrier } = this;
    if (needs.scheduler.isStopped) return never();
    try {
      const answer = await call(needs.store, { incarnation: needs.incarnationId, era, barrier });
      this.latestError = undefined;
      return needs.scheduler.isStopped ? never() : answer;
    } catch (error) {
      if (error instanceof StoreRefusal) {
        if (error.reason === "dead") needs.onDead();
      } else {
        if (this.trouble === undefined) needs.log.warn({ cause: messageOf(error) }, "the store does not answer");
        this.latestError = messageOf(error);
        if (barrier === this.barrier) this.barrier++;
      }
      if (needs.scheduler.isStopped) return never();
      throw error;
    }
  }

  private async returnToNewEra(): Promise<void> {
    const { needs } = this;
    needs.log.warn({ era: this.era }, "the store began a new era, so this host asserts what it owns");
    for (;;) {
      try {
        const { era } = await this.once((store) =>
          store.register({
            incarnation: needs.incarnationId,
            info: needs.profile.encodedInfo(),
            leaseMs: needs.timings.leaseMs,
            returning: needs.memories(),
          }),
        );
        this.era = era;
        await needs.assertOwnership((call) => this.once(call));
        break;
      } catch {
        await needs.scheduler.sleep(retryMs);
      }
    }
    this.returning = undefined;
    needs.onReturned();
  }
}
