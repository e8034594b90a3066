import type { Failure } from "../../common/error.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Acknowledgeable, MeshLink } from "../mesh/link.ts";

export type OnResult = (failure: Failure | undefined) => void;

/** The object that made a call, as the sending side sees it. */
export interface Sender {
  readonly slot: number;
  /** Its unsettled calls. */
  outbound: Set<PendingCall> | undefined;
  /** How many of its calls are in flight: sent, and neither accepted nor refused. */
  unanswered: number;
  /** Its unit is frozen, and may be waiting for `unanswered` to reach 0. */
  readonly isSettling: boolean;
}

interface Acceptor {
  acceptThrough(last: PendingCall): void;
}

/** A call that this host has taken on, until it has its result. */
export class PendingCall implements Acknowledgeable {
  /** A "packed" call is in the outbox of a unit that is leaving. */
  stage: "held" | "in-flight" | "accepted" | "packed" = "held";
  isSettled = false;
  /** The app has been told that this numbered send is accepted. */
  countsAsAccepted = false;
  /**
   * The host that the call went to or, once it is accepted, the host that owes the reply. Undefined while the called
   * unit is in the store.
   */
  link: MeshLink | undefined;
  /** For an Instance Spot's first message, the host that was asked to start the Spot. */
  starter: MeshLink | undefined;
  frameNumber = 0;
  /** Its place among all the calls that this host has taken on. */
  ordinal = 0;
  /** The epoch in the latest Carried frame about this call. */
  carriedAt = 0;
  deadlineMs: number;
  origin: Sender | undefined;
  /** Set when the result is not for the app. */
  onResult: OnResult | undefined;
  readonly call: Call;
  lane: Lane;
  private readonly acceptor: Acceptor;

  constructor(acceptor: Acceptor, call: Call, lane: Lane, deadlineMs: number) {
    this.acceptor = acceptor;
    this.call = call;
    this.lane = lane;
    this.deadlineMs = deadlineMs;
  }

  acknowledged(link: MeshLink, frameNumber: number): void {
    // A call that was refused and sent again has a newer frame.
    const isCurrent = this.stage === "in-flight" && this.lane.inFlightLink === link && this.frameNumber === frameNumber;
    if (isCurrent) this.acceptor.acceptThrough(this);
  }
}

/** Everything that this host sends to one object, in order and by one route at a time. It is also the route cache. */
export class Lane {
  readonly key: string;
  /** The host to send to, or the host whose Route is awaited. */
  link: MeshLink | undefined;
  /** What has to happen before anything more is sent. */
  awaits: "route" | "room" | "activation" | "store" | "host" | undefined;
  held: PendingCall[] = [];
  heldBytes = 0;
  inFlight: PendingCall[] = [];
  inFlightBytes = 0;
  inFlightLink: MeshLink | undefined;
  /** Set while the object's owner is being looked for. */
  search: Search | undefined;
  wasUsed = true;

  constructor(key: string) {
    this.key = key;
  }

  get isIdle(): boolean {
    return this.awaits === undefined && this.held.length === 0 && this.inFlight.length === 0;
  }

  /** Removes and returns the held calls that `picks` chooses. */
  takeHeld(picks: (pending: PendingCall) => boolean): PendingCall[] {
    const taken: PendingCall[] = [];
    this.held = this.held.filter((pending) => {
      if (!picks(pending)) return true;
      taken.push(pending);
      this.heldBytes -= pending.call.payload.length;
      return false;
    });
    return taken;
  }
}

export interface Search {
  /** A host that said it does not have the object. */
  denier: string | undefined;
  /** Hosts that would not start it, and why. */
  readonly refusals: Map<string, Failure>;
  /** An Instance Spot's first message, which went along with the Activate. */
  first: PendingCall | undefined;
  /** The object is to be started although nobody calls it. */
  wakes: boolean;
  attempts: number;
}
