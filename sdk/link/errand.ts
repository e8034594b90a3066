import { toBinary } from "@bufbuild/protobuf";
import { BacklogSchema, type Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Codec } from "../codec/index.ts";
import type { Letter } from "./postbag.ts";

// What a courier keeps for each call and for each receiver.

export const retryMs = { first: 10, longest: 5_000 };

export type Receiver = Pick<Call, "key" | "toSpot">;

/** A send until its receipt, or a request that is behind such a send. */
export class Errand {
  readonly call: Call;
  readonly codec: Codec;
  readonly deadline: number;
  signal: AbortSignal | undefined;
  stage: "held" | "ready" | "out" = "held";
  /** Undefined once the caller has had its result. */
  settle: { resolve(value: unknown): void; reject(error: unknown): void } | undefined = undefined;
  promise: Promise<unknown> | undefined = undefined;
  /** An earlier attempt may have run, whatever a later one is told. */
  mayHaveRun = false;
  /** A send that no object's image holds. */
  needsLetter = false;
  /** Set for a send that the postbag has been given. */
  letter: Letter | undefined = undefined;
  stopWatching: (() => void) | undefined = undefined;
  #asBacklog: Uint8Array | undefined;

  constructor(call: Call, codec: Codec, deadline: number, signal?: AbortSignal) {
    this.call = call;
    this.codec = codec;
    this.deadline = deadline;
    this.signal = signal;
  }

  get isSend(): boolean {
    return this.call.sequence > 0;
  }

  /** Backlogs that are put end to end read as one, so a send is encoded once however often it is saved. */
  get asBacklog(): Uint8Array {
    return (this.#asBacklog ??= toBinary(BacklogSchema, {
      $typeName: "handover.model.v1.Backlog",
      mailbox: [],
      outbox: [this.call],
    }));
  }
}

/** All that one sender has under way to one receiver, in order. */
export class Route {
  readonly receiver: Receiver;
  readonly errands = new Set<Errand>();
  lastSendOut: Errand | undefined = undefined;
  out = 0;
  /** An attempt has failed. Nothing more goes until all have returned, and then the rest go again in order. */
  isRecovering = false;
  retryMs = retryMs.first;
  quietSince = 0;
  /** A plain caller's sends that have no letter yet, in order. */
  readonly unlettered = new Set<Errand>();
  /** Letters that the store may still have. */
  letters = 0;
  /** Another host may repeat one of its sends, so the receiver must never forget this sender. */
  isLeftBehind = false;

  constructor({ key, toSpot }: Receiver) {
    this.receiver = { key, toSpot };
  }
}
