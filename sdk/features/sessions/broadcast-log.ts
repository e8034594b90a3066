import { ifUndone, markChanged } from "../../core/checkpoints.ts";
import { Attachment, imagePart, type ImagePart } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";
import { list, number, record, text } from "../../core/schema.ts";
import { acknowledge, append } from "./backlog.ts";
import { voidText } from "./events.ts";
import { type Outlet, sessionsOf } from "./outlet.ts";

// A confirmed SpotWide room saves each broadcast once, in its own image, and not in the image of every member. A stream
// that follows the log has had every broadcast in it. Its image says how long the log then was (`logAt`), and a recovery
// adds the rest. Before any object leaves the unit, the streams stop following, so only checkpoints depend on a log.

interface SavedLog {
  /** How many broadcasts there have been. */
  end: number;
  /** The last of them. Every follower has acknowledged those before. */
  texts: string[];
}

interface BroadcastLog extends SavedLog {
  readonly followers: Set<Outlet>;
}

const logs = new Attachment<BroadcastLog>();

export const logPart: ImagePart = imagePart(
  record<SavedLog>({ end: ["end", number], texts: ["texts", list(text)] }),
  (room) => {
    const log = logs.get(room);
    return log?.followers.size ? trimmed(log) : undefined;
  },
  (room, saved) => logs.set(room, { ...saved, followers: new Set() }),
  { isDispensable: () => true },
);

export function broadcastThroughLog(room: LiveObject, outlets: readonly Outlet[], frame: string): void {
  const log = logs.get(room) ?? logs.set(room, { end: 0, texts: [], followers: new Set() });
  const end = ++log.end;
  log.texts.push(frame);
  markChanged(room);
  ifUndone(room, () => (log.texts[log.texts.length - 1 - (log.end - end)] = voidText));
  for (const outlet of outlets) {
    if (outlet.kept.logAt === undefined) {
      log.followers.add(outlet);
      markChanged(outlet.object);
    }
    outlet.kept.logAt = end;
    outlet.emitUnsaved(frame);
  }
  for (const outlet of log.followers)
    if (outlet.kept.logAt !== end || outlet.kept.phase !== "open") release(log, outlet);
  trimmed(log);
}

/** Has each stream's image stand by itself again. */
export function closeLog(room: LiveObject): void {
  const log = logs.get(room);
  if (log === undefined) return;
  for (const outlet of log.followers) release(log, outlet);
  log.texts = [];
}

/** Gives the streams of an object that has come from a checkpoint the broadcasts that their images lack. */
export function catchUpWithLog(actor: LiveObject): void {
  for (const { kept } of sessionsOf.get(actor)?.outlets.values() ?? []) {
    const { logAt, backlog } = kept;
    if (logAt === undefined) continue;
    const { end, texts } = logs.get(actor.queue.root) ?? { end: logAt, texts: [] };
    const missed = end - logAt;
    if (missed > texts.length) acknowledge(backlog, (backlog.sent += missed - texts.length));
    for (const frame of texts.slice(Math.max(0, texts.length - missed))) append(backlog, frame);
    kept.logAt = undefined;
    markChanged(actor);
  }
}

function release({ followers }: BroadcastLog, outlet: Outlet): void {
  followers.delete(outlet);
  outlet.kept.logAt = undefined;
  markChanged(outlet.object);
}

function trimmed(log: BroadcastLog): SavedLog {
  let unacknowledged = 0;
  for (const { kept } of log.followers)
    unacknowledged = Math.max(unacknowledged, kept.backlog.sent - kept.backlog.acknowledged);
  log.texts.splice(0, log.texts.length - unacknowledged);
  return log;
}
