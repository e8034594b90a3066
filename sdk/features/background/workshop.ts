import { messageOf } from "../../../common/error.ts";
import type { Outcome } from "../../api/self.ts";
import type { LiveObject, Services } from "../../core/object.ts";
import { callToSelf } from "../../core/system-calls.ts";
import { ActionAlarm } from "../../link/agenda.ts";
import { ignore } from "../../link/calls.ts";
import { Courier } from "../../link/courier.ts";
import { encodePayload } from "../../link/payload.ts";
import { finishedSchema } from "./formats.ts";

export interface Job {
  readonly handler: string;
  readonly key: string;
  readonly timeoutMs: number;
}

/** Runs one app's background work, and keeps its host from stopping until the outcomes are safe. */
export class Workshop {
  readonly #services: Services;
  readonly #jobs = new Set<Job>();
  #courier: Courier | undefined;
  #wasBusy = false;

  constructor(services: Services) {
    this.#services = services;
  }

  async run(object: LiveObject, job: Job, work: () => unknown): Promise<void> {
    const { uplink, vitals } = this.#services;
    const { handler, key, timeoutMs } = job;
    const { codec } = object.blueprint;
    const encode = (outcome: Outcome<unknown>): Uint8Array =>
      encodePayload(codec, finishedSchema.write({ handler, key, outcome }, 0), "result");
    const overdue = new ActionAlarm(() => this.#note(job, false));
    uplink.agenda.set(overdue, uplink.clock.now() + timeoutMs);
    this.#note(job, true);
    vitals.working++;
    await Promise.resolve()
      .then(work)
      .finally(() => vitals.working--)
      .then((value) => encode({ ok: true, value }))
      .catch((caught: unknown) => encode({ ok: false, error: messageOf(caught) }))
      // The object may have left this host, or be parked until the next one comes, so the outcome goes as a letter.
      .then((payload) => {
        const call = { ...callToSelf(object, "$finished", payload), origin: 0, timeoutMs };
        return (this.#courier ??= new Courier(uplink)).post(call);
      })
      // If the outcome cannot be delivered, the timer tells the object.
      .catch(ignore);
    uplink.agenda.clear(overdue);
    this.#note(job, false);
  }

  linkLost(): void {
    this.#wasBusy = false;
  }

  #note(job: Job, isRunning: boolean): void {
    if (isRunning) this.#jobs.add(job);
    else this.#jobs.delete(job);
    const isBusy = this.#jobs.size > 0;
    const { link } = this.#services.uplink;
    if (isBusy === this.#wasBusy || !link.isOpen) return;
    this.#wasBusy = isBusy;
    link.send({ case: "busy", value: { isBusy } });
  }
}
