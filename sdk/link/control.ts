import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Clock } from "../../common/clock.ts";
import { fromFailure, HandoverError } from "../../common/error.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import type { ControlResult, ControlSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { ActionAlarm, type Agenda } from "./agenda.ts";
import type { SidecarLink } from "./sidecar-link.ts";

type Request = NonNullable<MessageInitShape<typeof ControlSchema>["request"]>;
type Response = ControlResult["response"];
type Operation = Exclude<Request["case"], "terminate" | undefined>;
type Answer<Name extends Operation> = { [Each in Operation]: Extract<Response, { case: Each }>["value"] }[Name];

/** The admin service, as the host's own app reaches it. */
export class Control {
  readonly #link: SidecarLink;
  readonly #agenda: Agenda;
  readonly #clock: Clock;
  readonly #waiting = new Map<number, (outcome: Response | HandoverError) => void>();
  #lastId = 0;

  constructor(link: SidecarLink, agenda: Agenda, clock: Clock) {
    this.#link = link;
    this.#agenda = agenda;
    this.#clock = clock;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** `takesMs` is the operation's own deadline. */
  ask<Name extends Operation>(request: Request & { case: Name }, takesMs: number = 0): Promise<Answer<Name>> {
    return new Promise<Answer<Name>>((resolve, reject) => {
      if (this.#link.hasEnded) throw new HandoverError("Closed", "the connection to the fleet has been closed");
      if (!this.#link.isOpen) throw this.#link.unavailable();
      const id = ++this.#lastId;
      const overdue = new ActionAlarm(() => settle(this.#link.unavailable()));
      const settle = (outcome: Response | HandoverError): void => {
        this.#waiting.delete(id);
        this.#agenda.clear(overdue);
        if (outcome instanceof HandoverError) reject(outcome);
        else if (outcome.case === "failure") reject(fromFailure(outcome.value));
        else resolve(outcome.value as Answer<Name>);
      };
      this.#waiting.set(id, settle);
      this.#agenda.set(overdue, this.#clock.now() + takesMs + defaultTimeoutMs);
      this.#link.send({ case: "control", value: { id, request } });
    });
  }

  settle({ id, response }: ControlResult): void {
    this.#waiting.get(id)?.(response);
  }

  linkLost(reason: string): void {
    for (const settle of this.#waiting.values())
      settle(new HandoverError("OutcomeUnknown", `the sidecar was lost: ${reason}`));
  }
}
