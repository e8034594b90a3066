import { append, framesAfter, newBacklog } from "./backlog.ts";
import { isPush } from "./events.ts";
import type { Kept } from "./formats.ts";

// How a stream goes on after its object has come back from a checkpoint.

/** What the gateway and the client have seen of a stream. */
export interface Seen {
  readonly forwarded: number;
  /** The number of the last push that they got and that no later push replaces. */
  readonly lastOrdinary: number;
  /** The last call that they were told had run. */
  readonly handled: number;
}

/** A real-time object's checkpoint leaves the pushes out. They are provisional, and would be most of its bytes. */
export function withoutPushes(kept: Kept): Kept {
  const { sent, acknowledged, numbers, texts } = kept.backlog;
  const backlog = newBacklog();
  texts.forEach((text, index) => {
    backlog.sent = numbers[index]! - 1;
    if (!isPush(text)) append(backlog, text);
  });
  const lastOmitted = numbers[texts.findLastIndex(isPush)] ?? 0;
  const omitted = Math.max(lastOmitted, kept.omitted ?? 0);
  return { ...kept, backlog: { ...backlog, sent, acknowledged }, omitted };
}

/**
 * Settles a recovered stream once its gateway has said what it has seen. If that is all in the checkpoint, the stream
 * goes on as it is. Otherwise the client is told that it went back, and the frames are numbered anew from there.
 */
export function rejoin(kept: Kept, seen: Seen): void {
  const { recoveredAt, omitted, backlog } = kept;
  if (recoveredAt === undefined) return;
  kept.recoveredAt = kept.omitted = undefined;
  const { forwarded, handled, lastOrdinary } = seen;
  if (omitted === undefined && forwarded <= recoveredAt && handled <= kept.handled) return;
  const losesPushes = lastOrdinary > recoveredAt || (omitted ?? 0) > forwarded;
  kept.handled = Math.max(kept.handled, handled);
  kept.backlog = { ...newBacklog(), sent: forwarded, acknowledged: forwarded };
  // A client that does not know the last argument takes the first form as the end of its session.
  const frame = losesPushes ? ["end", "SessionLost", "the room went back after a crash", "rewound"] : ["rewound"];
  append(kept.backlog, JSON.stringify(frame).slice(1));
  for (const text of framesAfter(backlog, Math.min(forwarded, recoveredAt), Infinity).texts) append(kept.backlog, text);
}
