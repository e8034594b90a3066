import type { MessageOf, RoomMail } from "../../link/rooms/messages.ts";

/** A host that has sent nothing for this long holds up no answer. */
const silentMs = 2_000;

interface Feed {
  readonly id: string;
  received: number;
  isWhole: boolean;
  heardAt: number;
}

interface FeedsNeeds {
  readonly type: string;
  readonly mail: Pick<RoomMail, "send">;
  newId(): string;
  /** Nothing more will come from these feeds. */
  onEnded(feeds: ReadonlySet<string>): void;
}

/** An index's feeds of reports, one from each host that serves its type. A feed with a gap is begun again. */
export class Feeds {
  readonly #needs: FeedsNeeds;
  readonly #byHost = new Map<string, Feed>();

  constructor(needs: FeedsNeeds) {
    this.#needs = needs;
  }

  /** Every host has told all its rooms, or is silent. */
  areWhole(now: number): boolean {
    return [...this.#byHost.values()].every(({ isWhole, heardAt }) => isWhole || now - heardAt >= silentMs);
  }

  setHosts(hosts: readonly string[], now: number): void {
    const gone = [...this.#byHost].filter(([host]) => !hosts.includes(host));
    for (const [host] of gone) this.#byHost.delete(host);
    if (gone.length > 0) this.#needs.onEnded(new Set(gone.map(([, { id }]) => id)));
    for (const host of hosts) if (!this.#byHost.has(host)) this.#begin(host, now);
  }

  /** Each host answers with its feed's next number, which reveals a lost notice. */
  renew(): void {
    const { mail, type } = this.#needs;
    for (const [host, { id }] of this.#byHost) mail.send(host, { kind: "follow", type, feed: id });
  }

  /** Whether the reports are the next of the host's feed. */
  accepts(host: string, { feed: id, number, isWhole }: MessageOf<"reports">, now: number): boolean {
    const feed = this.#byHost.get(host);
    if (feed?.id !== id) return false;
    if (number === feed.received + 1) {
      Object.assign(feed, { received: number, isWhole, heardAt: now });
      return true;
    }
    this.#needs.onEnded(new Set([id]));
    this.#begin(host, now);
    return false;
  }

  #begin(host: string, now: number): void {
    const { mail, type } = this.#needs;
    const id = this.#needs.newId();
    this.#byHost.set(host, { id, received: 0, isWhole: false, heardAt: now });
    mail.send(host, { kind: "follow", type, feed: id });
  }
}
