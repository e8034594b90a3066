import type { Random } from "../../../common/clock.ts";
import { fromFailure, HandoverError } from "../../../common/error.ts";
import type { SharedService } from "../../../proto/gen/handover/app/v1/app_pb.ts";
import type { Notice } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import { ActionAlarm, type Agenda } from "../agenda.ts";
import { ignore } from "../calls.ts";
import type { Control } from "../control.ts";
import {
  type Answers,
  type Message,
  type MessageOf,
  RoomMail,
  type RoomMailNeeds,
  type Question,
  serviceOf,
} from "./messages.ts";

const repeatMs = { first: 1_000, longest: 4_000 };

interface Pending {
  readonly type: string;
  /** The index that it was last sent to, or empty. No other's answer counts. */
  asked: string;
  send(): void;
  settle(outcome: { readonly answer: unknown } | HandoverError): void;
}

/** What a finder uses of its uplink. */
interface FinderNeeds extends RoomMailNeeds {
  readonly random: Random;
  readonly agenda: Agenda;
  readonly control: Control;
}

/** The part of an app that keeps indexes and publishes rooms. */
export interface FinderListener {
  received(host: string, message: Exclude<Message, { kind: "answer" }>): void;
  providersChanged(): void;
}

export function notListed(type: string): HandoverError {
  const advice = "only a User Spot with a `listing` is, which may be () => ({})";
  return new HandoverError("WrongType", `the type "${type}" is not listed; ${advice}`);
}

/** Takes an app's questions about rooms to the index of their type, whichever host has that. */
export class RoomFinder {
  readonly mail: RoomMail;
  listener: FinderListener | undefined = undefined;
  readonly #uplink: FinderNeeds;
  readonly #pending = new Map<number, Pending>();
  /** A service that nobody provides just now, as between two releases, stays with no leader. */
  readonly #services = new Map<string, Pick<SharedService, "providers" | "leader">>();
  #lastNumber = 0;

  constructor(uplink: FinderNeeds) {
    this.#uplink = uplink;
    this.mail = new RoomMail(uplink);
  }

  providersOf(type: string): readonly string[] {
    return this.#services.get(serviceOf(type))?.providers ?? [];
  }

  leaderOf(type: string): string {
    return this.#services.get(serviceOf(type))?.leader ?? "";
  }

  setServices(services: readonly SharedService[]): void {
    for (const name of this.#services.keys()) this.#services.set(name, { providers: [], leader: "" });
    for (const service of services) this.#services.set(service.name, service);
    for (const pending of this.#pending.values()) if (this.leaderOf(pending.type) !== pending.asked) pending.send();
    this.listener?.providersChanged();
  }

  receive(notice: Notice): void {
    for (const message of this.mail.read(notice)) {
      if (message.kind === "answer") this.#answered(notice.incarnation, message);
      else this.listener?.received(notice.incarnation, message);
    }
  }

  /** A question changes nothing that matters, so it is repeated until it has an answer or runs out of time. */
  ask<Asked extends Question>(
    type: string,
    question: Asked,
    timeoutMs: number,
    stillMatters?: () => boolean,
  ): Promise<Answers[Asked["kind"]]> {
    const { agenda, clock, link, random } = this.#uplink;
    const number = ++this.#lastNumber;
    const deadline = clock.now() + timeoutMs;
    return new Promise((resolve, reject) => {
      if (link.hasEnded) throw new HandoverError("Closed", "the connection to the fleet has been closed");
      let waitMs = repeatMs.first;
      const alarm = new ActionAlarm(() => {
        waitMs = Math.min(2 * waitMs, repeatMs.longest);
        if (clock.now() < deadline) pending.send();
        else pending.settle(new HandoverError("DeadlineExceeded", `the index of "${type}" did not answer in time`));
      });
      const pending: Pending = {
        type,
        asked: "",
        send: () => {
          if (stillMatters?.() === false)
            return pending.settle(new HandoverError("Aborted", "the question no longer matters"));
          const leader = this.leaderOf(type);
          if (question.kind === "match" && pending.asked !== leader) this.release(type, question.member, pending.asked);
          pending.asked = leader;
          const ask = { kind: "ask", type, number, question, timeoutMs: deadline - clock.now() } as const;
          if (leader !== "") this.mail.send(leader, ask);
          agenda.set(alarm, Math.min(deadline, clock.now() + waitMs * (1 + random() / 2)));
        },
        settle: (outcome) => {
          this.#pending.delete(number);
          agenda.clear(alarm);
          if (outcome instanceof HandoverError) reject(outcome);
          else resolve(outcome.answer as Answers[Asked["kind"]]);
        },
      };
      this.#pending.set(number, pending);
      pending.send();
      if (!this.#services.has(serviceOf(type))) void this.#failIfUnknown(pending).catch(ignore);
    });
  }

  /** The Actor will not use the seat that it may have been promised. */
  release(type: string, member: string, index: string = this.leaderOf(type)): void {
    if (index !== "") this.mail.send(index, { kind: "release", type, member });
  }

  #answered(index: string, { number, answer, failure }: MessageOf<"answer">): void {
    const pending = this.#pending.get(number);
    if (pending?.asked === index) pending.settle(failure === undefined ? { answer } : fromFailure(failure));
  }

  linkLost(): void {
    this.setServices([]);
    if (!this.#uplink.link.hasEnded) return;
    for (const pending of this.#pending.values())
      pending.settle(new HandoverError("Closed", "the connection to the fleet has been closed"));
  }

  /** Listing the hosts has the sidecar read the host table, and pass on what is new in it. */
  async #failIfUnknown(pending: Pending): Promise<void> {
    const { type } = pending;
    const { hosts } = await this.#uplink.control.ask({ case: "listHosts", value: {} });
    if (this.#services.has(serviceOf(type))) return;
    const isServed = hosts.some(({ host }) => host?.offering?.types.some(({ name }) => name === type));
    pending.settle(isServed ? notListed(type) : new HandoverError("UnknownType", `no host serves the type "${type}"`));
  }
}
