import { encode } from "../proto/format/index.ts";
import { Start } from "../proto/gen/handover/model/v1/model_pb.ts";
import {
  AttachFormat,
  createAttach,
  createDetach,
  createLastCall,
  DetachFormat,
  LastCallFormat,
} from "../proto/gen/handover/session/v1/session_format.ts";
import {
  Parting,
  type Position,
  type Replay,
  type View,
  ViewForm,
} from "../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode, GatewayFrame } from "../proto/handover/client/v1/client.ts";
import { plainCodec } from "../sdk/codec/index.ts";
import { hasCode, ignore, newCall } from "../sdk/link/calls.ts";
import type { StreamName } from "../sdk/link/token.ts";
import type { Uplink } from "../sdk/link/uplink.ts";

/** What a stream uses of its client's connection. */
export interface StreamClient {
  readonly isCongested: boolean;
  /** The client speaks the binary subprotocol. */
  readonly isBinary: boolean;
  /** A host has accepted the stream's token. Returns false if the connection has been closed for lack of a seat. */
  takeSeat(): boolean;
  write(head: string, rest: Uint8Array): void;
  /** `body` is opaque to a binary client, and JSON in UTF-8 for any other. It must not change afterwards. */
  writeView(stream: number, body: Uint8Array): void;
  /** The client has left so many of the stream's views unread that a snapshot will serve it better than more of them. */
  lagsInViews(stream: number): boolean;
  say(...frame: GatewayFrame): void;
  onAccepted(calls: number, bytes: number): void;
  close(code: CloseCode, message: string): void;
}

/** What a stream uses of the table of all streams, which gathers what they have to say to hosts. */
export interface StreamTable {
  readonly uplink: Pick<Uplink, "calls" | "link" | "log">;
  readonly incarnation: string;
  /** The size of the calls that the streams keep. */
  callBytes: number;
  /** Returns the stream's route. */
  add(stream: Stream): number;
  remove(stream: Stream): void;
  callSoon(stream: Stream, number: number, frame: string): void;
  acknowledgeSoon(stream: Stream, check: boolean): void;
  repairSoon(stream: Stream): void;
}

const attachMs = 60_000;
/** So long that no move runs into it. */
const partingMs = 3_600_000;

const refusals: Partial<Record<CloseCode, string>> = {
  SessionLost: "the session has ended, or the token is not valid",
  AlreadyConnected: "another client is logged in",
  Superseded: "the session has been resumed on another connection",
};

/**
 * A gateway's end of the stream between one object and one client. It keeps none of the object's frames. Whenever it
 * has missed or dropped one, it is "behind", passes nothing on, and attaches again to get a Replay. It keeps the client's
 * calls until they have run, and sends them again wherever the object turns up.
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

  readonly #streams: StreamTable;
  readonly #connection: StreamClient;
  readonly #name: StreamName;
  readonly #attempt: number;
  #forwarded: number;
  /** The last frame that is an ordinary push, or that may be since it came by another way. */
  #lastOrdinary: number;
  #lastView = 0;
  #epoch = 0;
  #isBehind = true;
  #isAttaching = false;
  /** The object has moved during the Attach, so the answer to that may be from an earlier owner. */
  #hasMissedMove = false;
  #isOver = false;
  /** The last call that is known to have run, and the frames of those after it. */
  #handled: number;
  readonly #calls: string[] = [];
  #reported = 0;

  constructor(
    streams: StreamTable,
    connection: StreamClient,
    id: number,
    name: StreamName,
    { received, attempt, accepted }: { received: number; attempt: number; accepted: number },
  ) {
    this.#streams = streams;
    this.#connection = connection;
    this.id = id;
    this.#name = name;
    this.#attempt = attempt;
    this.#forwarded = this.acknowledged = this.#lastOrdinary = received;
    this.#handled = accepted;
    this.route = streams.add(this);
  }

  get lastCall(): number {
    return this.#handled + this.#calls.length;
  }

  get #isClientSlow(): boolean {
    return this.#connection.isCongested || this.#connection.lagsInViews(this.id);
  }

  isNamed({ key, secret }: StreamName): boolean {
    return secret === this.#name.secret && key === this.#name.key;
  }

  /** Attaches, if it is behind and its client is keeping up. */
  catchUp(): void {
    if (!this.#isBehind || this.#isAttaching || this.#isOver) return;
    if (this.#isClientSlow) return this.#streams.repairSoon(this);
    this.#isAttaching = true;
    this.#hasMissedMove = false;
    const { acknowledged } = this;
    const seen = { forwarded: this.#forwarded, handled: this.#handled, lastOrdinary: this.#lastOrdinary };
    const views = { viewForm: this.#connection.isBinary ? ViewForm.BINARY : ViewForm.JSON, lastView: this.#lastView };
    const attach = { ...this.#address(), attempt: this.#attempt, acknowledged, ...seen, ...views };
    this.#call("$attach", encode(AttachFormat, createAttach(attach)), true, attachMs).then(
      (refusal) => {
        this.#isAttaching = false;
        if (refusal !== undefined) this.#refuse(refusal as CloseCode);
        else if (this.#isBehind || this.#hasMissedMove) this.#fallBehind();
      },
      (caught: unknown) => this.#fail(caught),
    );
  }

  onPush(number: number, text: Uint8Array, isOrdinary: boolean): void {
    if (number <= this.#forwarded || this.#isBehind) return;
    if (number === this.#forwarded + 1 && !this.#connection.isCongested) this.#forward(number, text, isOrdinary);
    else this.#fallBehind();
  }

  /** Unlike frames, the views of an earlier owner may not be those that the present one builds on. */
  onView(from: string, { number, isSnapshot, body }: View): void {
    if (from !== this.owner || this.#isBehind) return;
    if (this.#isClientSlow || !(isSnapshot || number === this.#lastView + 1)) return this.#fallBehind();
    this.#lastView = number;
    this.#connection.writeView(this.id, body);
  }

  /** A Replay from an earlier owner may come late. Its frames are as good as any. */
  onReplay(from: string, { epoch, handled, numbers, texts, partial, lastView, unasked }: Replay): void {
    // The Attach that is under way names the last frame forwarded, and after a crash the host numbers on from that one.
    if (unasked && this.#isAttaching && this.#isBehind) return void (this.#hasMissedMove = true);
    if (epoch >= this.#epoch) [this.owner, this.#epoch] = [from, epoch];
    if (!this.isAttached) {
      if (!this.#connection.takeSeat()) return;
      this.isAttached = true;
      this.#handled = this.#reported = handled;
      this.#connection.say(this.id, 0, "attached", handled);
    }
    this.#forgetCalls(handled);
    this.#resendCalls();
    if (this.#connection.isCongested) return this.#fallBehind();
    this.#isBehind = false;
    numbers.forEach((number, index) => number > this.#forwarded && this.#forward(number, texts[index]!, true));
    if (partial || (from === this.owner && this.#lacksView(lastView))) this.#fallBehind();
  }

  onPosition(from: string, { absent, sent, handled, resend, lastView }: Position): void {
    if (from !== this.owner) return;
    if (absent) return this.loseOwner();
    if (sent > this.#forwarded || this.#lacksView(lastView)) this.#fallBehind();
    this.#forgetCalls(handled);
    if (resend) this.#resendCalls();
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
    if (number > this.acknowledged) this.#streams.acknowledgeSoon(this, false);
    this.acknowledged = Math.max(this.acknowledged, number);
    return true;
  }

  /** Passes on the client's next call. */
  call(frame: string): void {
    this.#calls.push(frame);
    this.#streams.callBytes += frame.length;
    this.#streams.callSoon(this, this.lastCall, frame);
  }

  reportAccepted(): void {
    if (this.#reported === this.#handled) return;
    this.#reported = this.#handled;
    this.#connection.say(this.id, 0, "accepted", this.#handled);
  }

  /** Finds out whether the object is still where it was, and whether a last notice was lost. */
  check(): void {
    if (this.owner === "") this.#fallBehind();
    else this.#streams.acknowledgeSoon(this, true);
  }

  end(parting: Parting): void {
    this.#isOver = true;
    this.#streams.remove(this);
    const { secret } = this.#name;
    // A client that has left will send nothing again, and neither will this stream.
    const lastCalls = parting === Parting.LEFT ? this.#calls : [];
    this.#part(
      lastCalls.map((frame) => encode(LastCallFormat, createLastCall({ secret, frame }))),
      encode(DetachFormat, createDetach({ ...this.#address(), parting })),
    );
    this.#release(this.#calls.length);
  }

  /** All of it is harmless to repeat, and is repeated if the object's host crashes. Any other failure ends the attachment too. */
  #part(lastCalls: readonly Uint8Array[], detach: Uint8Array): void {
    for (const payload of lastCalls) this.#call("$client", payload, true, partingMs).catch(ignore);
    this.#call("$detach", detach, true, partingMs).catch((caught: unknown) => {
      if (hasCode(caught, "OutcomeUnknown") && this.#streams.uplink.link.isOpen) this.#part(lastCalls, detach);
    });
  }

  #forgetCalls(handled: number): void {
    const count = Math.min(handled - this.#handled, this.#calls.length);
    if (count <= 0) return;
    this.#handled += count;
    this.#release(count);
  }

  #release(count: number): void {
    const bytes = this.#calls.splice(0, count).reduce((sum, { length }) => sum + length, 0);
    this.#streams.callBytes -= bytes;
    this.#connection.onAccepted(count, bytes);
  }

  #resendCalls(): void {
    this.#calls.forEach((frame, index) => this.#streams.callSoon(this, this.#handled + 1 + index, frame));
  }

  #forward(number: number, text: Uint8Array, isOrdinary: boolean): void {
    this.#forwarded = number;
    if (isOrdinary) this.#lastOrdinary = number;
    this.#connection.write(`[${this.id},${number},`, text);
  }

  #lacksView(number: number): boolean {
    return number !== 0 && number !== this.#lastView;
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
      return this.#streams.uplink.calls.start(call, plainCodec);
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
    if (hasCode(caught, "OutcomeUnknown")) {
      // The object's host has crashed, and the object is coming back on another.
      this.#isAttaching = false;
      return this.loseOwner();
    }
    this.#streams.uplink.log.debug({ key: this.#name.key, err: caught }, "a stream could not be attached");
    this.#connection.close("Unavailable", "the game did not answer");
  }
}
