import { type Failure, failure } from "../../common/error.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import type { Resident } from "../units/unit.ts";
import type { Lane, PendingCall } from "./lane.ts";

/** The unaccepted sends of objects that are leaving. They go along, so that what an object sends later cannot pass them. */
export class Outbox {
  readonly calls: Call[] = [];
  private readonly packed: PendingCall[] = [];
  private readonly host: Host;

  /** None of the objects' calls may be in flight. */
  constructor(host: Host, objects: readonly Resident[]) {
    this.host = host;
    objects.forEach((object, index) => {
      let lanes: Set<Lane> | undefined;
      for (const pending of object.outbound ?? []) {
        const { stage, call, lane } = pending;
        // A request made outside a turn does not go along. It waits here, so that it passes no send if the unit stays.
        if (stage !== "held" || (call.wantsReply && lanes?.has(lane) !== true)) continue;
        (lanes ??= new Set()).add(lane);
        pending.stage = "packed";
        this.packed.push(pending);
        if (!call.wantsReply) this.calls.push({ ...call, origin: index });
      }
    });
    for (const lane of new Set(this.packed.map(({ lane }) => lane))) lane.takeHeld(({ stage }) => stage === "packed");
  }

  /** The objects stay after all. */
  unpack(): void {
    for (const pending of this.packed.splice(0)) this.host.router.requeue(pending);
  }

  /** The objects have left, or with `failed` are lost. */
  settle(failed?: Failure): void {
    for (const pending of this.packed.splice(0)) {
      if (pending.call.wantsReply && failed === undefined) this.host.router.requeue(pending);
      else this.host.router.settle(pending, failed);
    }
  }
}

/** Sends what arrived in a unit's outbox. Its sender was told that it is accepted, so it has no deadline. */
export function adoptOutbox(host: Host, objects: readonly Resident[], calls: readonly Call[]): void {
  for (const call of calls) host.router.submitOwn(call, objects[call.origin], Infinity, logFailure(host, call));
}

/**
 * Lets a turn end that waits for what cannot come while the whole fleet is being parked. Its sends stay in its outbox.
 * With `all`, also gives up on calls that a live host may yet answer.
 */
export function releaseStuckCalls(host: Host, object: Resident, all: boolean): void {
  for (const pending of object.outbound ?? []) {
    const { call, stage, lane, link } = pending;
    if (all && (stage === "in-flight" || stage === "accepted")) {
      host.router.settle(pending, failure("OutcomeUnknown", `this host stops before ${call.key} can answer`));
    } else if (!call.wantsReply) {
      if (stage === "held" && pending.onResult === undefined) takeOverSend(host, pending);
    } else if (stage === "held" && (all || lane.awaits === "host")) {
      host.router.settle(pending, failure("TargetUnavailable", `no host can serve ${call.key} while this one stops`));
    } else if (stage === "accepted" && link === undefined) {
      // The request has been parked with its unit.
      host.router.locator.wake(call.key);
    }
  }
}

/** Tells the app that its send is accepted. From then on it has no deadline, and stays with its sender until it is. */
export function takeOverSend(host: Host, pending: PendingCall): void {
  host.app.send({ case: "result", value: { id: pending.call.id } });
  pending.deadlineMs = Infinity;
  pending.onResult = logFailure(host, pending.call);
}

function logFailure({ log }: Host, { key, handler }: Call): (failed: Failure | undefined) => void {
  return (failed) => {
    // A Spot that is gone has no list of members to correct.
    if (handler === "$left" && (failed?.code === "NotFound" || failed?.code === "UnknownType")) return;
    if (failed !== undefined) log.warn({ key, handler, ...failed }, "a send that travelled with its sender failed");
  };
}
