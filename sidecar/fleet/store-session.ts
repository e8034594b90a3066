import { messageOf } from "../../common/error.ts";
import type { Host } from "../host.ts";
import { type Caller, type Store, StoreRefusal } from "../store/store.ts";
import { assertOwnership } from "./assertion.ts";

export type StoreCall<Answer> = (store: Store, caller: Caller) => Promise<Answer>;

const retryMs = 100;
const endedHostsReported = 1_000;
const never = <Answer>(): Promise<Answer> => new Promise(() => {});

/** One incarnation's dealings with the store: its era, its barrier, and the repeating of calls until they are answered. */
export class StoreSession {
  era = "";
  /** The cause of the latest error, until a call succeeds. */
  trouble: string | undefined;
  private barrier = 0;
  private operations = 0;
  private returning: Promise<void> | undefined;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  newOperation(): string {
    return `${this.host.incarnation}.${++this.operations}`;
  }

  async register(): Promise<void> {
    const { incarnation, settings } = this.host;
    const registration = { incarnation, info: this.host.encodedInfo(), leaseMs: settings.timings.leaseMs };
    this.era = (await this.run((store) => store.register(registration))).era;
  }

  /** Repeats `call` until the store answers it. Never resolves once the incarnation has ended. */
  async run<Answer>(call: StoreCall<Answer>): Promise<Answer> {
    for (;;) {
      try {
        return await this.attempt(call);
      } catch {
        await this.host.scheduler.sleep(retryMs);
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
    const { host, era, barrier } = this;
    if (host.hasEnded) return never();
    try {
      const answer = await call(host.environment.store, { incarnation: host.incarnation, era, barrier });
      this.trouble = undefined;
      return host.hasEnded ? never() : answer;
    } catch (error) {
      if (error instanceof StoreRefusal) {
        if (error.reason === "dead") host.endAsDead();
      } else {
        if (this.trouble === undefined) host.log.warn({ cause: messageOf(error) }, "the store does not answer");
        this.trouble = messageOf(error);
        if (barrier === this.barrier) this.barrier++;
      }
      if (host.hasEnded) return never();
      throw error;
    }
  }

  private async returnToNewEra(): Promise<void> {
    const { host } = this;
    host.log.warn({ era: this.era }, "the store began a new era, so this host asserts what it owns");
    for (;;) {
      try {
        const { era } = await this.once((store) =>
          store.register({
            incarnation: host.incarnation,
            info: host.encodedInfo(),
            leaseMs: host.settings.timings.leaseMs,
            returning: {
              highestEpoch: host.residents.highestEpoch,
              known: [...host.directory.hosts.keys()],
              ended: host.directory.recentlyEnded(endedHostsReported),
            },
          }),
        );
        this.era = era;
        await assertOwnership(host, (call) => this.once(call));
        break;
      } catch {
        await host.scheduler.sleep(retryMs);
      }
    }
    this.returning = undefined;
    host.app.send({ case: "resave", value: {} });
    host.lease.renewNow();
  }
}
