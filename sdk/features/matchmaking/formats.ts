import { Attachment, type ImagePart, imagePart } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";
import { list, map, number, optional, pair, record, text, timeAhead } from "../../core/schema.ts";

// What an Actor stores about its client's dealings with rooms.

/** A join or leave that a client waits for. */
export interface AwaitedJoin {
  /** The secret of the stream that the call came on. */
  readonly session: string;
  readonly call: number;
  /** Where its wish last led. */
  spot: string;
  failure?: [code: string, message: string];
}

export interface Visit {
  /** By the `asker` of each wish. */
  readonly awaited: Map<string, AwaitedJoin>;
  /** The names of the lists that the client watches. */
  lists: string[];
  /** When the client will have paid for what it has asked. */
  paidAt?: number;
}

export const visits: Attachment<Visit> = new Attachment();

export function ensureVisit(actor: LiveObject): Visit {
  return visits.get(actor) ?? visits.set(actor, { awaited: new Map(), lists: [] });
}

const awaited = record<AwaitedJoin>({
  session: ["session", text],
  call: ["call", number],
  spot: ["spot", text],
  failure: ["failure", optional(pair(text, text))],
});

export const visitPart: ImagePart = imagePart(
  record<Visit>({
    awaited: ["awaited", map(awaited)],
    lists: ["lists", list(text)],
    paidAt: ["paidAt", optional(timeAhead)],
  }),
  (actor, now) => {
    const visit = visits.get(actor);
    if (visit?.paidAt !== undefined && visit.paidAt <= now) visit.paidAt = undefined;
    return visit?.paidAt !== undefined || visit?.awaited.size || visit?.lists.length ? visit : undefined;
  },
  (actor, saved) => visits.set(actor, saved),
  { isDispensable: () => true },
);
