import { type Failure, failure } from "../../common/error.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { isRequest } from "../units/admission.ts";
import type { Resident } from "../units/unit.ts";
import type { Lane, PendingCall } from "./lane.ts";
import type { Router } from "./router.ts";

const carried = failure("OutcomeUnknown", "the send has left with its sender");

/** The unaccepted sends of objects that are leaving. They go along, so that what an object sends later cannot pass them. */
export class Outbox {
  readonly calls: Call[] = [];
  private readonly packed: PendingCall[] = [];
  private readonly router: Router;

  /** None of the objects' calls may be in flight. */
  constructor(router: Router, objects: readonly Resident[]) {
    this.router = router;
    objects.forEach((object, index) => {
      let lanes: Set<Lane> | undefined;
      for (const pending of object.outbound ?? []) {
        const { stage, call, lane } = pending;
        // A request made outside a turn does not go along. It is packed only to keep its place behind a send, in case
        // the unit stays.
        if (stage !== "held" || (isRequest(call) && lanes?.has(lane) !== true)) continue;
        (lanes ??= new Set()).add(lane);
        pending.stage = "packed";
        this.packed.push(pending);
        if (!isRequest(call)) this.calls.push({ ...call, origin: index });
      }
    });
    for (const lane of new Set(this.packed.map(({ lane }) => lane))) lane.takeHeld(({ stage }) => stage === "packed");
  }

  /** The objects stay after all. */
  unpack(): void {
    for (const pending of this.packed.splice(0)) this.router.requeue(pending);
  }

  /** The objects have left, or with `failed` are lost. */
  settle(failed?: Failure): void {
    for (const pending of this.packed.splice(0)) {
      if (isRequest(pending.call) && failed === undefined) this.router.requeue(pending);
      // An empty Result would be taken for a numbered send's receipt.
      else this.router.settle(pending, failed ?? (pending.call.sequence > 0 ? carried : undefined));
    }
  }
}

/**
 * Lets a turn end that waits for what cannot come while the whole fleet is being parked. Its sends stay in its outbox.
 * With `all`, also gives up on calls that a live host may yet answer.
 */
export function releaseStuckCalls(router: Router, object: Resident, all: boolean): void {
  for (const pending of object.outbound ?? []) {
    const { call, stage, lane, link } = pending;
    // The sender keeps a numbered send until its receipt, so its turn need not wait for a silent host.
    if (all && call.sequence > 0) router.takeOver(pending);
    if (all && (stage === "in-flight" || (stage === "accepted" && isRequest(call)))) {
      router.settle(pending, failure("OutcomeUnknown", `this host stops before ${call.key} can answer`));
    } else if (!isRequest(call)) {
      if (stage === "held" && pending.onResult === undefined) router.takeOver(pending);
    } else if (stage === "held" && (all || lane.awaits === "host")) {
      router.settle(pending, failure("TargetUnavailable", `no host can serve ${call.key} while this one stops`));
    } else if (stage === "accepted" && link === undefined) {
      // The request has been parked with its unit.
      router.locator.wake(call.key);
    }
  }
}
