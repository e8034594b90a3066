import type { MessageInitShape } from "@bufbuild/protobuf";
import { fromFailure, HandoverError } from "../../common/error.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import type { ControlResult, ControlSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { ActionAlarm } from "./agenda.ts";
import type { Runtime } from "./runtime.ts";

type Request = NonNullable<MessageInitShape<typeof ControlSchema>["request"]>;
type Response = ControlResult["response"];
type Operation = Exclude<Request["case"], "terminate" | undefined>;
type Answer<Name extends Operation> = { [Each in Operation]: Extract<Response, { case: Each }>["value"] }[Name];

/** The admin service, as the host's own app reaches it. */
export class Control {
  readonly #runtime: Runtime;
  readonly #waiting = new Map<number, (outcome: Response | HandoverError) => void>();
  #lastId = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** `takesMs` is the operation's own deadline. */
  ask<Name extends Operation>(request: Request & { case: Name }, takesMs: number = 0): Promise<Answer<Name>> {
    const { link, agenda, clock } = this.#runtime;
    return new Promise<Answer<Name>>((resolve, reject) => {
      if (link.hasEnded) throw new HandoverError("Closed", "the connection to the fleet has been closed");
      if (!link.isOpen) throw link.unavailable();
      const id = ++this.#lastId;
      const overdue = new ActionAlarm(() => settle(link.unavailable()));
      const settle = (outcome: Response | HandoverError): void => {
        this.#waiting.delete(id);
        agenda.clear(overdue);
        if (outcome instanceof HandoverError) reject(outcome);
        else if (outcome.case === "failure") reject(fromFailure(outcome.value));
        else resolve(outcome.value as Answer<Name>);
      };
      this.#waiting.set(id, settle);
      agenda.set(overdue, clock.now() + takesMs + defaultTimeoutMs);
      link.send({ case: "control", value: { id, request } });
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
