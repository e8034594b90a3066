import type { Wire } from "../common/wire.ts";
import type { Dice } from "./dice.ts";
import type { Process, Timeline } from "./timeline.ts";

export interface Path {
  readonly delayMs: () => number;
  /** Nothing gets through before this time. */
  readonly blockedUntilMs: () => number;
}

/** An ordered two-way connection between two processes. */
export class Cable<Out, In> {
  readonly from: Process;
  readonly to: Process;
  /** The end that the dialler sends to. */
  readonly wire: Wire<Out>;
  /** One side has hung up or died, whether or not the other knows. */
  isBroken = false;
  private readonly outward: Direction<Out>;
  private readonly inward: Direction<In>;

  constructor(
    timeline: Timeline,
    path: Path,
    from: Process,
    to: Process,
    incoming: Wire<In>,
    accept: (dialler: Wire<In>) => Wire<Out>,
    onBroken: () => void,
  ) {
    this.from = from;
    this.to = to;
    let accepted: Wire<Out> | undefined;
    const listener = (): Wire<Out> => (accepted ??= accept(back));
    this.outward = new Direction(timeline, path, to, listener);
    this.inward = new Direction(timeline, path, from, () => incoming);
    const hangUp = (own: Direction<never>, other: Direction<never>, reason: string): void => {
      own.isDeaf = true;
      other.close(reason);
      if (this.isBroken) return;
      this.isBroken = true;
      from.onDeath.delete(fromDied);
      to.onDeath.delete(toDied);
      onBroken();
    };
    const back: Wire<In> = {
      send: (batch) => this.inward.send(batch),
      close: (reason) => hangUp(this.outward, this.inward, reason),
    };
    this.wire = {
      send: (batch) => this.outward.send(batch),
      close: (reason) => hangUp(this.inward, this.outward, reason),
    };
    const fromDied = (): void => this.wire.close("the peer died");
    const toDied = (): void => back.close("the peer died");
    from.onDeath.add(fromDied);
    to.onDeath.add(toDied);
  }

  /** Loses what is on its way, and tells each end at a time of its own. */
  reset(dice: Dice): void {
    this.outward.cut(dice.scale(0.1, 50));
    this.inward.cut(dice.scale(0.1, 50));
    this.wire.close("reset");
    this.inward.isDeaf = false;
  }
}

class Direction<Batch> {
  /** The receiver has hung up. */
  isDeaf = false;
  private isClosed = false;
  private isCut = false;
  private lastAtMs = 0;
  private readonly queue: (() => void)[] = [];
  private readonly timeline: Timeline;
  private readonly path: Path;
  private readonly receiver: Process;
  private readonly end: () => Wire<Batch>;

  constructor(timeline: Timeline, path: Path, receiver: Process, end: () => Wire<Batch>) {
    this.timeline = timeline;
    this.path = path;
    this.receiver = receiver;
    this.end = end;
  }

  send(batch: Batch): void {
    if (!this.isClosed) this.deliver(() => this.isCut || this.end().send(batch));
  }

  close(reason: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.deliver(() => this.end().close(reason));
  }

  cut(noticeMs: number): void {
    this.isCut = true;
    this.lastAtMs = Math.max(this.lastAtMs, this.timeline.nowMs + noticeMs);
    this.close("reset");
  }

  private deliver(action: () => void): void {
    const { timeline, path } = this;
    this.lastAtMs = Math.max(this.lastAtMs, Math.max(timeline.nowMs, path.blockedUntilMs()) + path.delayMs());
    this.queue.push(action);
    timeline.at(this.lastAtMs, this.deliverNext, this.receiver);
  }

  private readonly deliverNext = (): void => {
    const action = this.queue.shift();
    if (!this.isDeaf) action?.();
  };
}
