import type { Clock } from "../../../common/clock.ts";
import type { RoomMail, Report } from "../../link/rooms/messages.ts";

/** An index that has not asked for this long has ended. If it asks after all, it finds a gap and begins again. */
const unfollowedMs = 10_000;
const reportsPerMessage = 500;

interface Follower {
  readonly feed: string;
  sent: number;
  askedAt: number;
  /** The latest unsent report of each room. */
  readonly news: Map<string, Report>;
  /** The rooms that a new feed has yet to be told of. */
  backlog: Iterator<Report, undefined> | undefined;
  owesAnswer: boolean;
}

/** The reports of this host's rooms of one type. It sends them to each index that follows it. */
export class Publisher {
  readonly #type: string;
  readonly #clock: Clock;
  readonly #mail: Pick<RoomMail, "send">;
  readonly #listed = new Map<string, Report>();
  readonly #followers = new Map<string, Follower>();
  #isDue = false;

  constructor(type: string, clock: Clock, mail: Pick<RoomMail, "send">) {
    this.#type = type;
    this.#clock = clock;
    this.#mail = mail;
  }

  publish(report: Report): void {
    const { id, answered } = report;
    if (report.row === undefined || report.isAway === true) this.#listed.delete(id);
    else this.#listed.set(id, answered === undefined ? report : { ...report, answered: undefined });
    for (const { news } of this.#followers.values()) {
      const earlier = news.get(id)?.answered;
      news.set(id, earlier === undefined ? report : { ...report, answered: [...earlier, ...(answered ?? [])] });
    }
    this.#sendSoon();
  }

  /** A room that is listed has left this host. */
  withdraw(id: string): void {
    const report = this.#listed.get(id);
    if (report !== undefined) this.publish({ ...report, isAway: true });
  }

  follow(host: string, feed: string): void {
    const known = this.#followers.get(host);
    const follower = known?.feed === feed ? known : { feed, sent: 0, news: new Map(), backlog: this.#listed.values() };
    this.#followers.set(host, { ...follower, askedAt: this.#clock.now(), owesAnswer: true });
    this.#sendSoon();
  }

  dropFollowers(): void {
    this.#followers.clear();
  }

  #sendSoon(): void {
    if (this.#isDue || this.#followers.size === 0) return;
    this.#isDue = true;
    this.#clock.defer(() => {
      this.#isDue = false;
      for (const [host, follower] of this.#followers) {
        if (this.#clock.now() - follower.askedAt >= unfollowedMs) this.#followers.delete(host);
        else this.#sendSome(host, follower);
      }
    });
  }

  #sendSome(host: string, follower: Follower): void {
    const { feed, news } = follower;
    if (!follower.owesAnswer && news.size === 0 && follower.backlog === undefined) return;
    const reports: Report[] = [];
    for (const [id, report] of news) {
      news.delete(id);
      if (reports.push(report) === reportsPerMessage) break;
    }
    while (follower.backlog !== undefined && reports.length < reportsPerMessage) {
      const { value } = follower.backlog.next();
      if (value === undefined) follower.backlog = undefined;
      else reports.push(value);
    }
    follower.owesAnswer = false;
    const isWhole = follower.backlog === undefined;
    this.#mail.send(host, { kind: "reports", type: this.#type, feed, number: ++follower.sent, reports, isWhole });
    if (!isWhole || news.size > 0) this.#sendSoon();
  }
}
