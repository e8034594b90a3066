import { failure, type Failure, toFailure } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import { ActionAlarm } from "../../link/agenda.ts";
import type { Answers, ListQuestion, MessageOf, RoomMail, Question } from "../../link/rooms/messages.ts";
import { checkFields } from "../../link/rooms/query.ts";
import type { Uplink } from "../../link/uplink.ts";
import { Feeds } from "./feeds.ts";
import { Matcher, type Seeker } from "./matcher.ts";
import { Register } from "./register.ts";
import type { Allowance } from "./table.ts";

const upkeepMs = 1_000;
/** An index on a host that is not in the lead ends when nobody has asked it for this long. */
const unaskedMs = 5_000;
/** A search that looks at more rooms than this waits in the slow queue. */
const quickSteps = 4_096;
/** The slow queue rests for a millisecond after this many steps, which keeps it to about a tenth of the host's time. */
const stepsPerRestMs = 1_000;
/** The quick searches of one turn of the event loop, together. */
const stepsAtOnce = 32_768;
/** What a search costs besides its steps. */
const overheadSteps = 64;
const askersPerSearch = 128;

interface Asker {
  readonly host: string;
  readonly key: string;
  readonly ticket: string;
  readonly question: Question;
  readonly deadline: number;
  answer(answer: Answers[keyof Answers]): void;
  fail(why: Failure): void;
}

/** Askers by what they ask, in the order of the first of each. */
type AskerQueue = Map<string, Asker[]>;

interface RoomIndexNeeds {
  readonly type: string;
  readonly fields: readonly string[];
  readonly uplink: Pick<Uplink, "clock" | "agenda" | "newId">;
  readonly mail: Pick<RoomMail, "send">;
  isInLead(): boolean;
  onEnded(): void;
}

/** Knows every listed room of one type, and answers the fleet's questions about them. All of it can be lost and built anew. */
export class RoomIndex {
  readonly #needs: RoomIndexNeeds;
  readonly #id: string;
  readonly #register = new Register();
  readonly #matcher: Matcher;
  readonly #feeds: Feeds;
  /** The questions that have no answer yet. An Actor has one at a time, so a match is under its member's key. */
  readonly #open = new Map<string, Asker>();
  readonly #quick: AskerQueue = new Map();
  readonly #slow: AskerQueue = new Map();
  readonly #upkeep = new ActionAlarm(() => this.#keepUp());
  readonly #rest = new ActionAlarm(() => this.#serveSoon());
  #isReady = false;
  #isDue = false;
  #askedAt = 0;

  constructor(needs: RoomIndexNeeds) {
    const { type, mail, uplink } = needs;
    const newId = (): string => uplink.newId();
    this.#needs = needs;
    this.#id = newId();
    this.#matcher = new Matcher(this.#register, newId, (seeker) => this.#enqueue(seeker as Asker));
    const onEnded = (feeds: ReadonlySet<string>): void => this.#register.orphan(feeds, uplink.clock.now());
    this.#feeds = new Feeds({ type, mail, newId, onEnded });
    uplink.agenda.set(this.#upkeep, uplink.clock.now() + upkeepMs);
  }

  setHosts(hosts: readonly string[]): void {
    this.#feeds.setHosts(hosts, this.#needs.uplink.clock.now());
    this.#serveSoon();
  }

  takeReports(host: string, message: MessageOf<"reports">): void {
    const now = this.#needs.uplink.clock.now();
    if (!this.#feeds.accepts(host, message, now)) return;
    for (const report of message.reports) {
      this.#register.take(report, message.feed, now);
      this.#matcher.reported(report);
    }
    if (!this.#isReady) this.#serveSoon();
  }

  hostEnded(ended: string): void {
    for (const { key, host } of this.#open.values()) if (host === ended) this.#open.delete(key);
  }

  release(member: string): void {
    this.#open.delete(member);
    this.#matcher.release(member);
  }

  ask(host: string, { number, question, timeoutMs }: MessageOf<"ask">): void {
    const { type, fields, mail, uplink } = this.#needs;
    const ticket = `${host} ${number}`;
    this.#askedAt = uplink.clock.now();
    const key = question.kind === "match" ? question.member : ticket;
    if (this.#open.get(key)?.ticket === ticket) return;
    this.#open.delete(key);
    const reply = (outcome: { answer: unknown } | { failure: Failure }): void => {
      this.#open.delete(key);
      mail.send(host, { kind: "answer", type, number, ...outcome });
    };
    const asker: Asker = {
      host,
      key,
      ticket,
      question,
      deadline: this.#askedAt + timeoutMs,
      answer: (answer) => reply({ answer }),
      fail: (why) => reply({ failure: why }),
    };
    try {
      if (!question.isChecked) checkFields(question.query, type, fields);
    } catch (caught) {
      return asker.fail(toFailure(caught));
    }
    if (question.kind === "match") {
      const earlier = this.#matcher.answerTo(question.member, ticket);
      if (earlier !== undefined) return asker.answer(earlier);
      this.#matcher.release(question.member);
    } else if (question.version === this.#version) return asker.answer({ version: question.version });
    if (this.#open.size >= limits.roomQuestions)
      return asker.fail(failure("Overloaded", `${this.#open.size} questions about the rooms of "${type}" are waiting`));
    this.#open.set(key, asker);
    this.#enqueue(asker);
  }

  end(): void {
    const { agenda } = this.#needs.uplink;
    for (const alarm of [this.#upkeep, this.#rest]) agenda.clear(alarm);
    for (const waiting of [this.#open, this.#quick, this.#slow]) waiting.clear();
    this.#needs.onEnded();
  }

  get #version(): string {
    return `${this.#id} ${this.#register.listed.version}`;
  }

  #enqueue(asker: Asker): void {
    const { question } = asker;
    const key = JSON.stringify([question.query, question.kind === "list" && question.limit]);
    const askers = this.#slow.get(key) ?? this.#quick.get(key);
    if (askers === undefined) this.#quick.set(key, [asker]);
    else askers.push(asker);
    this.#serveSoon();
  }

  #serveSoon(): void {
    if (this.#isDue || this.#quick.size + this.#slow.size === 0) return;
    this.#isDue = true;
    this.#needs.uplink.clock.defer(() => {
      this.#isDue = false;
      this.#serve();
    });
  }

  #serve(): void {
    const { clock, agenda } = this.#needs.uplink;
    // An index that knew only some hosts' rooms would have new rooms made in place of the others.
    if (!(this.#isReady ||= this.#feeds.areWhole(clock.now()))) return;
    let steps = 0;
    for (const [key, askers] of this.#quick) {
      if (steps >= stepsAtOnce) return this.#serveSoon();
      const allowance = { steps: quickSteps };
      if (!this.#search(this.#quick, key, askers, allowance)) this.#slow.set(key, askers);
      steps += overheadSteps + quickSteps - Math.max(0, allowance.steps);
    }
    const [next] = this.#slow;
    if (next === undefined || this.#rest.isSet) return;
    const allowance = { steps: Number.MAX_SAFE_INTEGER };
    this.#search(this.#slow, ...next, allowance);
    agenda.set(this.#rest, clock.now() + (Number.MAX_SAFE_INTEGER - allowance.steps) / stepsPerRestMs);
  }

  /** Takes the askers out of the queue, and serves the first of them. Any others go to the back of the quick queue. */
  #search(queue: AskerQueue, key: string, askers: Asker[], allowance: Allowance): boolean {
    const now = this.#needs.uplink.clock.now();
    const served = askers.slice(0, askersPerSearch).filter((asker) => this.#open.get(asker.key) === asker);
    const question = served[0]?.question;
    queue.delete(key);
    if (question?.kind === "list" && !this.#list(served, question, allowance)) return false;
    if (question?.kind === "match" && !this.#matcher.match(served as Seeker[], allowance, now)) return false;
    if (askers.length > askersPerSearch)
      this.#quick.set(key, [...askers.slice(askersPerSearch), ...(this.#quick.get(key) ?? [])]);
    this.#serveSoon();
    return true;
  }

  #list(askers: readonly Asker[], { query, limit }: ListQuestion, allowance: Allowance): boolean {
    const rows = this.#register.listed.find(query, limit, allowance)?.map(({ row }) => row);
    if (rows !== undefined) for (const asker of askers) asker.answer({ version: this.#version, rows });
    return rows !== undefined;
  }

  #keepUp(): void {
    const { clock, agenda } = this.#needs.uplink;
    const now = clock.now();
    for (const { key, deadline } of this.#open.values()) if (deadline <= now) this.#open.delete(key);
    if (!this.#needs.isInLead() && this.#open.size === 0 && now - this.#askedAt >= unaskedMs) return this.end();
    this.#matcher.expire(now);
    const hasMore = this.#register.expire(now);
    if (!hasMore) this.#feeds.renew();
    agenda.set(this.#upkeep, now + (hasMore ? 1 : upkeepMs));
    this.#serveSoon();
  }
}
