import type { SidecarFrame } from "../../../proto/gen/handover/app/v1/app_pb.ts";
import type { Installation } from "../../core/feature.ts";
import type { LiveObject, Services } from "../../core/object.ts";
import type { RoomFinder, FinderListener } from "../../link/rooms/finder.ts";
import { type Message, serviceOf } from "../../link/rooms/messages.ts";
import { fieldsOf, roomOptions } from "./options.ts";
import { Publisher } from "./publisher.ts";
import { RoomIndex } from "./room-index.ts";

const exchanges = new WeakMap<Services, Exchange>();

export function publisherOf({ services, blueprint }: LiveObject): Publisher | undefined {
  return exchanges.get(services)?.publishers.get(blueprint.type);
}

/** One app's share of matchmaking. It takes each message about rooms to a publisher or an index. */
export class Exchange implements Installation, FinderListener {
  readonly shares: readonly string[];
  readonly publishers: Map<string, Publisher> = new Map();
  readonly #services: Services;
  readonly #finder: RoomFinder;
  readonly #fields = new Map<string, readonly string[]>();
  readonly #indexes = new Map<string, RoomIndex>();

  constructor(services: Services) {
    const { uplink, catalogue } = services;
    this.#services = services;
    this.#finder = uplink.finder;
    for (const [type, blueprint] of catalogue.types) {
      if (roomOptions.of(blueprint).listing === undefined) continue;
      this.#fields.set(type, fieldsOf(blueprint));
      this.publishers.set(type, new Publisher(type, uplink.clock, this.#finder.mail));
    }
    this.shares = [...this.publishers.keys()].map(serviceOf);
    this.#finder.listener = this;
    exchanges.set(services, this);
  }

  receive(body: SidecarFrame["body"]): void {
    if (body.case === "hostEnded") for (const index of this.#indexes.values()) index.hostEnded(body.value.incarnation);
  }

  providersChanged(): void {
    for (const [type, index] of this.#indexes) index.setHosts(this.#finder.providersOf(type));
  }

  linkLost(): void {
    for (const index of this.#indexes.values()) index.end();
    for (const publisher of this.publishers.values()) publisher.dropFollowers();
  }

  received(host: string, message: Exclude<Message, { kind: "answer" }>): void {
    const { type } = message;
    switch (message.kind) {
      case "ask":
        return (this.#indexes.get(type) ?? this.#startIndex(type))?.ask(host, message);
      case "release":
        return this.#indexes.get(type)?.release(message.member);
      case "follow":
        return this.publishers.get(type)?.follow(host, message.feed);
      case "reports":
        return this.#indexes.get(type)?.takeReports(host, message);
    }
  }

  /** Whichever host is asked answers. Two indexes of one type only promise some seats twice, which the rooms sort out. */
  #startIndex(type: string): RoomIndex | undefined {
    const { uplink } = this.#services;
    const fields = this.#fields.get(type);
    if (fields === undefined) return undefined;
    const index = new RoomIndex({
      type,
      fields,
      uplink,
      mail: this.#finder.mail,
      isInLead: () => this.#finder.leaderOf(type) === uplink.link.welcome?.incarnation,
      onEnded: () => this.#indexes.delete(type),
    });
    this.#indexes.set(type, index);
    index.setHosts(this.#finder.providersOf(type));
    return index;
  }
}
