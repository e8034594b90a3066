import { create, toBinary } from "@bufbuild/protobuf";
import { Start } from "../proto/gen/handover/model/v1/model_pb.ts";
import {
  AttachSchema,
  ClientCallSchema,
  DetachSchema,
  type Parting,
  type Position,
  type Replay,
} from "../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode } from "../proto/handover/client/v1/client.ts";
import { plainCodec } from "../sdk/codec/index.ts";
import { hasCode, ignore, newCall } from "../sdk/runtime/calls.ts";
import type { StreamName } from "../sdk/sessions/token.ts";
import type { Connection } from "./connection.ts";
import type { Streams } from "./streams.ts";

/** So long that no move runs into it. A call that does is sent again when its client has resumed. */
const callMs = 5 * 60_000;
const attachMs = 60_000;

const refusals: Partial<Record<CloseCode, string>> = {
  SessionLost: "the session has ended, or the token is not valid",
  AlreadyConnected: "another client is logged in",
  Superseded: "the session has been resumed on another connection",
};

/**
 * A gateway's end of the stream between one object and one client. It keeps no frames. Whenever it has missed or
 * dropped one, it is "behind", passes nothing on, and attaches again to get a Replay.
 */
export class Stream {
  readonly route: number;
  /** The client's name for it. */
  readonly id: number;
  /** The incarnation that the object was last heard from, or empty. */
  owner: string = "";
  acknowledged: number;
  /** The client has been told that it may call. */
  isAttached: boolean = false;
  lastCall: number = 0;

  readonly #streams: Streams;
  readonly #connection: Connection;
  readonly #name: StreamName;
  readonly #attempt: number;
  readonly #head: string;
  #forwarded: number;
  #epoch = 0;
  #isBehind = true;
  #isAttaching = false;
  #isOver = false;
  #accepted = 0;
  #reported = 0;
  #acceptedEarly: Set<number> | undefined;

  constructor(
    streams: Streams,
    connection: Connection,
    id: number,
    name: StreamName,
    received: number,
    attempt: number,
  ) {
    this.#streams = streams;
    this.#connection = connection;
    this.id = id;
    this.#name = name;
    this.#attempt = attempt;
    this.#head = `[${id},`;
    this.#forwarded = this.acknowledged = received;
    this.route = streams.add(this);
  }

  get takesCalls(): boolean {
    return this.isAttached && !this.#name.toSpot;
  }

  isNamed({ key, secret }: StreamName): boolean {
    return secret === this.#name.secret && key === this.#name.key;
  }

  /** Attaches, if it is behind and its client is keeping up. */
  catchUp(): void {
    if (!this.#isBehind || this.#isAttaching || this.#isOver) return;
    if (this.#connection.isCongested) return this.#streams.repairSoon(this);
    this.#isAttaching = true;
    const { acknowledged } = this;
    const attach = { ...this.#address(), attempt: this.#attempt, acknowledged, forwarded: this.#forwarded };
    this.#call("$attach", toBinary(AttachSchema, create(AttachSchema, attach)), true, attachMs).then(
      (refusal) => {
        this.#isAttaching = false;
        if (refusal !== undefined) this.#refuse(refusal as CloseCode);
        else if (this.#isBehind) this.#streams.repairSoon(this);
      },
      (caught: unknown) => this.#fail(caught),
    );
  }

  onPush(number: number, text: string): void {
    if (number <= this.#forwarded || this.#isBehind) return;
    if (number === this.#forwarded + 1 && !this.#connection.isCongested) this.#forward(number, text);
    else this.#fallBehind();
  }

  /** One from an earlier owner may come late. Its frames are as good as any. */
  onReplay(from: string, { epoch, handled, numbers, texts, partial }: Replay): void {
    if (epoch >= this.#epoch) [this.owner, this.#epoch] = [from, epoch];
    if (!this.isAttached) {
      this.isAttached = true;
      this.lastCall = this.#accepted = this.#reported = handled;
      this.#connection.say(this.id, 0, "attached", handled);
    }
    if (this.#connection.isCongested) return this.#fallBehind();
    this.#isBehind = false;
    numbers.forEach((number, index) => number > this.#forwarded && this.#forward(number, texts[index]!));
    if (partial) this.#fallBehind();
  }

  onPosition(from: string, { absent, sent }: Position): void {
    if (from !== this.owner) return;
    if (absent) this.loseOwner();
    else if (sent > this.#forwarded) this.#fallBehind();
  }

  onLost(): void {
    if (!this.#isOver) this.#connection.close("SessionLost", "the client fell too far behind");
  }

  loseOwner(): void {
    this.owner = "";
    this.#fallBehind();
  }

  /** Returns false for a frame that has not been sent. */
  acknowledge(number: number): boolean {
    if (number > this.#forwarded) return false;
    this.acknowledged = Math.max(this.acknowledged, number);
    this.#streams.acknowledgeSoon(this, false);
    return true;
  }

  /** Passes on the client's next call. */
  call(frame: string): void {
    const number = ++this.lastCall;
    const call = { $typeName: "handover.session.v1.ClientCall", secret: this.#name.secret, frame } as const;
    this.#call("$client", toBinary(ClientCallSchema, call), false, callMs).then(
      () => {
        // The client forgets every call up to the number that it is told, so that number must not pass a failed one.
        if (number === this.#accepted + 1) this.#accepted++;
        else (this.#acceptedEarly ??= new Set()).add(number);
        while (this.#acceptedEarly?.delete(this.#accepted + 1)) this.#accepted++;
        this.#connection.onAccepted(frame.length);
      },
      (caught: unknown) => this.#fail(caught),
    );
  }

  reportAccepted(): void {
    if (this.#reported === this.#accepted) return;
    this.#reported = this.#accepted;
    this.#connection.say(this.id, 0, "accepted", this.#accepted);
  }

  /** Finds out whether the object is still where it was, and whether a last notice was lost. */
  check(): void {
    if (this.owner === "") this.#fallBehind();
    else this.#streams.acknowledgeSoon(this, true);
  }

  end(parting: Parting): void {
    this.#isOver = true;
    this.#streams.remove(this);
    const detach = toBinary(DetachSchema, create(DetachSchema, { ...this.#address(), parting }));
    // It fails only if the object or this gateway is gone, and either ends the attachment too.
    this.#call("$detach", detach, true, 12 * callMs).catch(ignore);
  }

  #forward(number: number, text: string): void {
    this.#forwarded = number;
    this.#connection.write(`${this.#head}${number},${text}`);
  }

  #fallBehind(): void {
    this.#isBehind = true;
    this.#streams.repairSoon(this);
  }

  #address(): { secret: string; gateway: string; route: number } {
    return { secret: this.#name.secret, gateway: this.#streams.incarnation, route: this.route };
  }

  #call(handler: string, payload: Uint8Array, wantsReply: boolean, timeoutMs: number): Promise<unknown> {
    const call = newCall(this.#name.key, handler, payload, Start.NEVER, timeoutMs);
    call.toSpot = this.#name.toSpot;
    call.wantsReply = wantsReply;
    try {
      return this.#streams.runtime.calls.start(call, plainCodec);
    } catch (caught) {
      return Promise.reject(caught);
    }
  }

  #refuse(code: CloseCode): void {
    // Otherwise a client that leaves each stream at once could go on presenting bad tokens.
    if (!this.#isOver || !this.isAttached) this.#connection.close(code, refusals[code] ?? "");
  }

  #fail(caught: unknown): void {
    // A token for an object that does not exist gets the same answer as a wrong one, so it reveals nothing.
    if (hasCode(caught, "NotFound", "UnknownType", "WrongType", "SetAside", "StateIncompatible")) {
      return this.#refuse("SessionLost");
    }
    if (this.#isOver) return;
    this.#streams.runtime.log.debug({ key: this.#name.key, err: caught }, "a client's call failed");
    this.#connection.close("Unavailable", "the game did not answer");
  }
}
