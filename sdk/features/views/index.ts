import { type Feature, imagePart } from "../../core/feature.ts";
import type { LiveObject, Services } from "../../core/object.ts";
import { list, number, optional, record, text } from "../../core/schema.ts";
import { replyObservers } from "../sessions/client-calls.ts";
import { ownOutlet, sessionsOf } from "../sessions/outlet.ts";
import { feedOf } from "./feed.ts";
import { viewOptions } from "./options.ts";
import { stageOf, stages } from "./stage.ts";

/** What a move carries of one stream's views. A crash loses it, and the client then gets a snapshot. */
interface SavedFeed {
  readonly secret: string;
  readonly lastView: number;
  readonly room: string;
  readonly tick: number;
  readonly time: number;
  readonly input: number;
  /** Empty if the client knows that it is in no room, and undefined if it needs a snapshot. */
  readonly digest: string | undefined;
}

const feedsSchema = list(
  record<SavedFeed>({
    secret: ["secret", text],
    lastView: ["lastView", number],
    room: ["room", text],
    tick: ["tick", number],
    time: ["time", number],
    input: ["input", number],
    digest: ["digest", optional(text)],
  }),
);

/** The apps in which some type has a view. Any other tells a client only that a room that it was shown is left. */
const showing = new WeakSet<Services>();

function saveFeeds(object: LiveObject, _now: number, forMove: boolean): SavedFeed[] | undefined {
  const outlets = forMove ? sessionsOf.get(object)?.outlets : undefined;
  const stage = outlets && stages.get(object.queue.root);
  const saved = [...(outlets?.values() ?? [])].flatMap((outlet) => {
    if (outlet.lastView === 0) return [];
    const feed = feedOf(outlet);
    const digest = outlet.needsSnapshot ? undefined : feed.room && stage?.digestFor(feed);
    return { secret: outlet.kept.secret, lastView: outlet.lastView, room: feed.room, ...feed.moment, digest };
  });
  return saved.length === 0 ? undefined : saved;
}

function restoreFeeds(object: LiveObject, saved: SavedFeed[]): void {
  for (const { secret, lastView, room, digest, ...moment } of saved) {
    const outlet = sessionsOf.get(object)?.outlets.get(secret);
    if (outlet === undefined) continue;
    Object.assign(outlet, { lastView, needsSnapshot: digest === undefined });
    Object.assign(feedOf(outlet), { room, moment, digest });
  }
}

/** An Actor whose queue has no view tells its client so. A PerActor room's view comes on the room's own stream. */
function showNoRoom(actor: LiveObject): void {
  const outlet = ownOutlet(actor);
  if (outlet?.takesViews === true && (outlet.lastView > 0 || showing.has(actor.services)))
    feedOf(outlet).showNothing("");
}

export const views: Feature = {
  options: viewOptions,
  parts: { views: imagePart(feedsSchema, saveFeeds, restoreFeeds, { isDispensable: () => true }) },
  install({ services }) {
    if ([...services.catalogue.types.values()].some((type) => viewOptions.of(type))) showing.add(services);
    return {};
  },
  turnEnded({ work }) {
    const { object } = work;
    const stage = showing.has(object.services) ? stageOf(object.queue.root) : undefined;
    if (stage === undefined) showNoRoom(object);
    else stage.afterTurn(work);
  },
  arrived(object, { cause }) {
    if (!showing.has(object.services)) return;
    const stage = stageOf(object);
    if (cause === "moved") stage?.rebuild();
    stage?.showSoon();
    // An image that has been in the store may have been opened before.
    if (cause !== "moved")
      for (const outlet of sessionsOf.get(object)?.outlets.values() ?? []) outlet.needsSnapshot = true;
  },
  stopping: (root) => stages.get(root)?.flush(),
  forgotten: (object) => object.uplink.agenda.clear(stages.get(object)),
};

replyObservers.push(({ queue }) => stages.get(queue.root)?.beforeReply());
