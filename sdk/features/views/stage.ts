import { HandoverError } from "../../../common/error.ts";
import { Attachment } from "../../core/feature.ts";
import { logThrown } from "../../core/hooks.ts";
import type { LiveObject, ObjectWork } from "../../core/object.ts";
import { Alarm } from "../../link/agenda.ts";
import { addressOf } from "../../link/payload.ts";
import { Differ, isPlainObject } from "../../sync/differ.ts";
import type { Shadow } from "../../sync/shadow.ts";
import { digestOf, noMoment, snapshotUpdate } from "../../sync/updates.ts";
import { rosters } from "../membership/roster.ts";
import type { Outlet } from "../sessions/outlet.ts";
import { audienceOf } from "../sessions/pushes.ts";
import { isQuick, Timer, timersOf } from "../timers/timers.ts";
import { type Feed, feedOf } from "./feed.ts";
import { viewOptions, type Views } from "./options.ts";

export const stages: Attachment<Stage> = new Attachment();

/** Undefined for an object that shows nothing. */
export function stageOf(room: LiveObject): Stage | undefined {
  if (!room.blueprint.takesMembers) return undefined;
  const stage = stages.get(room);
  const views = stage ? undefined : viewOptions.of(room.blueprint);
  return views === undefined ? stage : stages.set(room, new Stage(room, views));
}

/** Decides when a room's views are made, and makes them. As an alarm, it is the end of `updateMs`. */
export class Stage extends Alarm implements ObjectWork {
  readonly object: LiveObject;
  readonly name: string = "view";
  readonly #views: Views;
  readonly #differ: Differ;
  /** The quickest of the room's timers, unless that has been set since the last tick. */
  #pace: Timer | undefined = undefined;
  #shared: Shadow | undefined = undefined;
  #digests = new Map<Shadow, string | undefined>();
  /** A turn has ended since the last pass. */
  #isStale = false;
  /** A pass is wanted as soon as no turn is running. */
  #isOverdue = false;
  #isDeferred = false;
  #passedAt = -Infinity;
  /** The errors of the last pass. One that goes on is logged only once. */
  #errors = 0;

  constructor(room: LiveObject, views: Views) {
    super();
    this.object = room;
    this.#views = views;
    this.#differ = new Differ(views.precision);
    for (const timer of timersOf.get(room)?.values() ?? []) this.#keepPace(timer);
  }

  /** A room with a quick timer is shown after each tick, and any other once this turn of the event loop is over. */
  afterTurn(work: ObjectWork): void {
    const { object: room } = this;
    this.#isStale = true;
    if (this.#pace?.isVoid === true) this.#pace = undefined;
    if (work instanceof Timer && work.object === room) this.#keepPace(work);
    if (work === this.#pace) {
      const slackMs = this.#pace.schedule.everyMs / 2;
      if (room.uplink.clock.now() + slackMs >= this.#passedAt + this.#views.updateMs) this.flush();
    } else if (this.#isOverdue || rosters.get(room)?.closing === true) this.flush();
    else if (this.#pace === undefined) this.showSoon();
  }

  /** A page that has awaited its request finds the effect in its view, unless updates keep to a pace. */
  beforeReply(): void {
    const { object: room } = this;
    if (this.#pace === undefined && this.#views.updateMs === 0 && !room.gone) room.services.runAside(this);
  }

  showSoon(): void {
    const { clock, agenda } = this.object.uplink;
    const at = this.#passedAt + this.#views.updateMs;
    this.#isStale = true;
    if (this.#isDeferred || this.isSet) return;
    if (at > clock.now()) return agenda.set(this, at);
    this.#isDeferred = true;
    clock.defer(() => {
      this.#isDeferred = false;
      this.flush();
    });
  }

  ring(): void {
    this.flush();
  }

  /** Sends what has changed, unless a turn has the state half done. */
  flush(): void {
    const { object: room } = this;
    if (!this.#isStale || room.gone || room.blank || room.queue.phase !== "running") return;
    this.#isOverdue = room.queue.turn !== undefined;
    if (this.#isOverdue) return;
    this.#isStale = false;
    this.#passedAt = room.uplink.clock.now();
    room.services.runAside(this);
  }

  perform(): void {
    const { key, services } = this.object;
    const [tick, time] = [this.#pace?.index ?? 0, Math.round(services.dateNow())];
    this.#pass(
      audienceOf(this.object).filter(({ takesViews }) => takesViews),
      (feed, view, { kept }) => feed.show(key, this.#differ, view, { tick, time, input: kept.handled }),
      (feed) => feed.showNothing(key),
    );
  }

  /**
   * After a move and before any turn, the views are as the clients have them, unless the code has changed. So the
   * shadows need not travel: they are built again, and kept if their digests are right.
   */
  rebuild(): void {
    const { object, name } = this;
    const outlets = audienceOf(object).filter((outlet) => feedOf(outlet).digest);
    const adopt = (feed: Feed, view: object): void => {
      const shadow = this.#differ.compare(undefined, view);
      if (this.#digestOf(shadow) === feed.digest) feed.keep(shadow, this.#differ);
    };
    object.services.runAside({ object, name, perform: () => this.#pass(outlets, adopt, () => {}) });
  }

  /** Undefined unless the feed's client has this room's view as of the last pass. */
  digestFor({ shadow, pass }: Feed): string | undefined {
    return pass === this.#differ.pass ? shadow && this.#digestOf(shadow) : undefined;
  }

  #keepPace(timer: Timer): void {
    const isQuicker = timer.schedule.everyMs < (this.#pace?.schedule.everyMs ?? Infinity);
    if (isQuicker && isQuick(timer) && !timer.isVoid) this.#pace = timer;
  }

  #digestOf(shadow: Shadow): string | undefined {
    if (!this.#digests.has(shadow))
      this.#digests.set(shadow, digestOf(addressOf(this.object.key), this.#views.precision, shadow));
    return this.#digests.get(shadow);
  }

  #pass(
    outlets: readonly Outlet[],
    show: (feed: Feed, view: object, outlet: Outlet) => void,
    fail: (feed: Feed) => void,
  ): void {
    const { key, state, blueprint, queue, services } = this.object;
    const { view, memberView, precision } = this.#views;
    const wasFailing = this.#errors > 0;
    const lastShared = this.#shared;
    this.#errors = 0;
    this.#shared = undefined;
    this.#differ.beginPass();
    if (this.#digests.size > 0) this.#digests = new Map();
    if (outlets.length === 0) return;
    const tally = services.vitals.countRun(blueprint, this.name);
    const report = (caught: unknown): void => {
      if (this.#errors++ > 0) return;
      services.vitals.countError(queue, tally, caught);
      if (!wasFailing) logThrown(this.object, this.name, caught);
    };
    let shared: object;
    try {
      shared = view === undefined ? {} : fieldsOf("view", view(state));
      const shadow = this.#differ.compare(lastShared, shared);
      // If the shared part is too large, each member's snapshot would run up to the limit in every pass.
      if (wasFailing) snapshotUpdate(addressOf(key), precision, shadow, noMoment);
      this.#differ.share((this.#shared = shadow));
    } catch (caught) {
      report(caught);
      return outlets.map(feedOf).forEach(fail);
    }
    for (const outlet of outlets) {
      const feed = feedOf(outlet);
      try {
        const own = memberView?.(state, feed.member);
        show(feed, own === undefined ? shared : { ...shared, ...fieldsOf("memberView", own) }, outlet);
      } catch (caught) {
        report(caught);
        fail(feed);
      }
    }
  }
}

function fieldsOf(option: string, value: unknown): object {
  if (isPlainObject(value)) return value;
  throw new HandoverError("NotSerializable", `\`${option}\` must return a plain object, as in (state) => ({ ships })`);
}
