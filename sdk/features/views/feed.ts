import { ViewForm } from "../../../proto/gen/handover/session/v1/session_pb.ts";
import type { Address } from "../../api/calls.ts";
import { addressOf } from "../../link/payload.ts";
import type { Differ } from "../../sync/differ.ts";
import type { Moment } from "../../sync/format.ts";
import type { Shadow } from "../../sync/shadow.ts";
import { changeUpdate, noMoment, noViewJson, noViewUpdate, snapshotUpdate, viewJson } from "../../sync/updates.ts";
import type { Outlet } from "../sessions/outlet.ts";

const feeds = new WeakMap<Outlet, Feed>();

export function feedOf(outlet: Outlet): Feed {
  let feed = feeds.get(outlet);
  if (feed === undefined) feeds.set(outlet, (feed = new Feed(outlet)));
  return feed;
}

/** What one stream's client has been shown. */
export class Feed {
  readonly member: Address;
  /** The key of the room that the client has been told of, or empty. */
  room: string = "";
  moment: Moment = noMoment;
  /** The client's copy. It counts only while it has been in each of the room's passes. */
  shadow: Shadow | undefined = undefined;
  pass: number = 0;
  /** After a move, until the shadow has been built again: the digest of the client's copy. */
  digest: string | undefined = undefined;
  readonly #outlet: Outlet;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
    this.member = Object.freeze(addressOf(outlet.member));
  }

  /** Sends how `view` differs from the client's copy, or all of it. Throws if it cannot be synced. */
  show(room: string, differ: Differ, view: object, moment: Moment): void {
    const outlet = this.#outlet;
    const { precision } = differ;
    const isJson = outlet.kept.viewForm === ViewForm.JSON;
    let shadow = outlet.needsSnapshot || this.pass !== differ.lastPass ? undefined : this.shadow;
    let change: Uint8Array | undefined;
    if (shadow === undefined) shadow = differ.compare(undefined, view);
    else {
      ({ shadow, bytes: change } = changeUpdate(differ, { shadow, moment: this.moment }, view, moment));
      if (change === undefined) return this.keep(shadow, differ);
    }
    if (change !== undefined && !isJson) outlet.sendView(change, false);
    else outlet.sendView((isJson ? viewJson : snapshotUpdate)(addressOf(room), precision, shadow, moment), true);
    this.room = room;
    this.moment = moment;
    this.keep(shadow, differ);
  }

  keep(shadow: Shadow, { pass }: Differ): void {
    this.shadow = shadow;
    this.pass = pass;
  }

  /** Tells the client, once, that this room's view has failed, or with no room that it is in none. */
  showNothing(room: string): void {
    const outlet = this.#outlet;
    if (this.room === room && this.shadow === undefined && !this.digest && !outlet.needsSnapshot) return;
    const write = outlet.kept.viewForm === ViewForm.JSON ? noViewJson : noViewUpdate;
    outlet.sendView(write(room === "" ? undefined : addressOf(room)), true);
    this.room = room;
    this.shadow = this.digest = undefined;
  }
}
