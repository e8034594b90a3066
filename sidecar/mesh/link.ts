import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Failure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { createFrame, createLinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import { type Frame, FrameSchema, type LinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import { isRequest } from "../units/admission.ts";

type PeerBound = NonNullable<MessageInitShape<typeof FrameSchema>["body"]>;

interface Unacknowledged {
  readonly frame: Frame;
  readonly bytes: number;
  readonly onAcknowledged: Acknowledgeable | undefined;
}

export interface Acknowledgeable {
  acknowledged(link: MeshLink, frameNumber: number): void;
}

interface Transfer {
  readonly move: string;
  readonly totalBytes: number;
  /** The last piece first. */
  readonly rest: Uint8Array[];
}

const frameOverheadBytes = 64;
/**
 * A request's acknowledgement usually rides on its reply. This is how long the acknowledgement waits for that reply.
 */
const lazyAcknowledgementMs = 10;

/** Numbered frames to and from one other incarnation, each delivered once and in order whatever the streams do. */
export class MeshLink implements Flushable {
  flushIsDue = false;
  readonly peer: string;
  /** Keys for which the peer has not yet seen a refusal. Its calls to them are dropped. */
  readonly refusing = new Set<string>();
  acknowledged = 0;
  backlogBytes = 0;
  /** The highest frame number that can have reached the peer. */
  everWritten = 0;
  /** Called when there is something to write and no stream to write it to. */
  onWanted: (() => void) | undefined;
  private readonly unacknowledged: Unacknowledged[] = [];
  private written = 0;
  private received = 0;
  private receiptWritten = 0;
  private receiptIsTimed = false;
  private readonly transfers: Transfer[] = [];
  private chunkBytesInFlight = 0;
  private write: ((batch: LinkRequest) => void) | undefined;
  private readonly scheduler: Scheduler;
  private readonly handle: (link: MeshLink, frame: Frame) => void;

  constructor(peer: string, scheduler: Scheduler, handle: (link: MeshLink, frame: Frame) => void) {
    this.peer = peer;
    this.scheduler = scheduler;
    this.handle = handle;
  }

  get isCaughtUp(): boolean {
    return this.unacknowledged.length === 0;
  }

  /** Rises with every frame in either direction. */
  get traffic(): number {
    return this.acknowledged + this.unacknowledged.length + this.received;
  }

  /** Returns the frame's number. */
  send(body: PeerBound, payloadBytes: number = 0, onAcknowledged?: Acknowledgeable): number {
    const frame = createFrame({ body });
    const bytes = payloadBytes + otherBytesOf(frame) + frameOverheadBytes;
    this.backlogBytes += bytes;
    this.scheduler.requestFlush(this);
    return this.acknowledged + this.unacknowledged.push({ frame, bytes, onAcknowledged });
  }

  /** Sends `pieces` as a move's chunks. Moves take turns, and other frames wait for no more than the window. */
  transfer(move: string, pieces: readonly Uint8Array[]): void {
    const totalBytes = pieces.reduce((sum, { length }) => sum + length, 0);
    this.transfers.push({ move, totalBytes, rest: pieces.toReversed() });
    this.admitChunks();
  }

  isTransferring(move: string): boolean {
    return this.transfers.some((transfer) => transfer.move === move);
  }

  cancelTransfer(move: string): void {
    const index = this.transfers.findIndex((transfer) => transfer.move === move);
    if (index >= 0) this.transfers.splice(index, 1);
  }

  /**
   * A stream has opened or, without `write`, has closed. A new stream starts again from the first unacknowledged frame.
   */
  attach(write: ((batch: LinkRequest) => void) | undefined): void {
    this.write = write;
    if (write === undefined) return;
    this.written = this.acknowledged;
    this.receiptWritten = 0;
    this.scheduler.requestFlush(this);
  }

  /** Throws if the batch does not fit what came before. */
  receive({ first, frames, acknowledged }: LinkRequest): void {
    if (!Number.isInteger(first) || first < 1 || first > this.received + 1) throw new Error("frames are missing");
    if (!Number.isInteger(acknowledged) || acknowledged > this.everWritten)
      throw new Error("an unsent frame is acknowledged");
    let isAwaited = false;
    for (let index = this.received + 1 - first; index < frames.length; index++) {
      const frame = frames[index] as Frame;
      const { body } = frame;
      isAwaited ||= body.case === "chunk" || (body.case === "call" && !isRequest(body.value));
      this.received++;
      this.handle(this, frame);
    }
    if (acknowledged > this.acknowledged) this.release(acknowledged);
    if (isAwaited) this.scheduler.requestFlush(this);
    else if (this.received > this.receiptWritten) this.acknowledgeLazily();
  }

  flush(): void {
    const { write, unacknowledged } = this;
    if (write === undefined) return this.onWanted?.();
    const last = this.acknowledged + unacknowledged.length;
    while (this.written < last || this.receiptWritten < this.received) {
      const first = this.written + 1;
      const frames: Frame[] = [];
      for (let bytes = 0; this.written < last && bytes < limits.fullMeshBatchBytes; this.written++) {
        const next = unacknowledged[this.written - this.acknowledged] as Unacknowledged;
        frames.push(next.frame);
        bytes += next.bytes;
      }
      this.everWritten = Math.max(this.everWritten, this.written);
      // An acknowledgement means "accepted" only once every refusal before it has been read. On the link to this host
      // itself, an earlier batch of this flush may have added some.
      const isComplete = this.written === this.acknowledged + unacknowledged.length;
      const isLast = this.written === last;
      if (isComplete) this.receiptWritten = this.received;
      const acknowledged = isComplete ? this.received : 0;
      write(createLinkRequest({ first, frames, acknowledged }));
      if (isLast) return;
    }
  }

  /** The unacknowledged frames and the last receipt, for when this side ends. */
  farewell(): LinkRequest {
    return createLinkRequest({
      first: this.acknowledged + 1,
      frames: this.unacknowledged.map(({ frame }) => frame),
      acknowledged: this.received,
      farewell: true,
    });
  }

  private release(upTo: number): void {
    const released = this.unacknowledged.splice(0, upTo - this.acknowledged);
    let frameNumber = this.acknowledged;
    this.acknowledged = upTo;
    this.written = Math.max(this.written, upTo);
    for (const { frame, bytes, onAcknowledged } of released) {
      this.backlogBytes -= bytes;
      if (frame.body.case === "chunk") this.chunkBytesInFlight -= bytes - frameOverheadBytes;
      frameNumber++;
      onAcknowledged?.acknowledged(this, frameNumber);
    }
    if (this.transfers.length > 0) this.admitChunks();
  }

  private admitChunks(): void {
    while (this.chunkBytesInFlight < limits.transferWindowBytes) {
      const transfer = this.transfers.shift();
      if (transfer === undefined) return;
      const { move, totalBytes, rest } = transfer;
      const piece = rest.pop() as Uint8Array;
      const bytes = piece.subarray(0, limits.chunkBytes);
      if (bytes.length < piece.length) rest.push(piece.subarray(bytes.length));
      if (rest.length > 0) this.transfers.push(transfer);
      this.chunkBytesInFlight += bytes.length;
      this.send({ case: "chunk", value: { move, bytes, totalBytes } }, bytes.length);
    }
  }

  private acknowledgeLazily(): void {
    if (this.receiptIsTimed) return;
    this.receiptIsTimed = true;
    this.scheduler.after(lazyAcknowledgementMs, () => {
      this.receiptIsTimed = false;
      if (this.received > this.receiptWritten) this.scheduler.requestFlush(this);
    });
  }
}

/**
 * The bytes besides payloads that an app can make large. If they went uncounted a batch could pass the limit, and would
 * do so again after every reconnect.
 */
function otherBytesOf({ body }: Frame): number {
  if (body.case === "result" || body.case === "route") return bytesOf(body.value.failure);
  if (body.case === "restored") return Object.values(body.value.failures).reduce((sum, each) => sum + bytesOf(each), 0);
  if (body.case === "moved") return body.value.keys.reduce((sum, key) => sum + Buffer.byteLength(key), 0);
  return body.case === "offer" ? (body.value.joining?.payload.length ?? 0) : 0;
}

function bytesOf(failed: Failure | undefined): number {
  return failed === undefined ? 0 : Buffer.byteLength(failed.message);
}
