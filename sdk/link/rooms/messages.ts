import type { Clock } from "../../../common/clock.ts";
import type { Failure } from "../../../common/error.ts";
import type { Log } from "../../../common/log.ts";
import type { Notice } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import type { SidecarLink } from "../sidecar-link.ts";
import type { Query, Row } from "./query.ts";

// What apps tell each other about rooms. Each notice is a JSON list of messages. Notices keep their order, and may be lost.

/** The number is the version of these messages. Within one, fields and kinds are only added. */
const topic = "rooms.1";
const messagesPerNotice = 256;

export function serviceOf(type: string): string {
  return `${topic}/${type}`;
}

/** How a room stands, as its host knows it. */
export interface Report {
  readonly id: string;
  readonly generation: number;
  /** Of two hosts' reports, the one with the higher epoch counts. */
  readonly epoch: number;
  /** Left out for a room that is hidden, closing or gone. */
  readonly row?: Row;
  /** Members and kept seats. */
  readonly taken: number;
  /** The matched Actors that it has approved or turned down since its last report. */
  readonly answered?: readonly string[];
  /** It has left the host, and is expected on another. */
  readonly isAway?: boolean;
}

interface Asked {
  readonly query: Query;
  /** The asker has checked the fields against its own definition, which may be newer than the index's. */
  readonly isChecked: boolean;
}

export interface ListQuestion extends Asked {
  readonly kind: "list";
  readonly limit: number;
  /** Of the asker's last answer. */
  readonly version?: string;
}

export interface MatchQuestion extends Asked {
  readonly kind: "match";
  readonly member: string;
  readonly mayCreate: boolean;
  /** Rooms that have turned this join down, or that the Actor is in. */
  readonly avoid: readonly string[];
}

export type Question = ListQuestion | MatchQuestion;

export interface Answers {
  /** The rows are left out if the version is the asker's. */
  readonly list: { readonly version: string; readonly rows?: readonly Row[] };
  readonly match: { readonly id: string; readonly isNew: boolean };
}

export type Message = { readonly type: string } & (
  | // An asker repeats a question under its number until it has the answer.
    { readonly kind: "ask"; readonly number: number; readonly timeoutMs: number; readonly question: Question }
  | { readonly kind: "answer"; readonly number: number; readonly answer?: unknown; readonly failure?: Failure }
  // The Actor will not use the seat that it was promised.
  | { readonly kind: "release"; readonly member: string }
  // The index repeats this. A feed that is new to the host starts with all its rooms.
  | { readonly kind: "follow"; readonly feed: string }
  // Numbered from 1 in each feed. `isWhole` once the feed has had every room.
  | {
      readonly kind: "reports";
      readonly feed: string;
      readonly number: number;
      readonly reports: readonly Report[];
      readonly isWhole: boolean;
    }
);

export type MessageOf<Kind extends Message["kind"]> = Extract<Message, { kind: Kind }>;

export interface RoomMailNeeds {
  readonly link: SidecarLink;
  readonly clock: Clock;
  readonly log: Log;
}

/** Sends what gathers for each host in one turn of the event loop together. */
export class RoomMail {
  readonly #uplink: RoomMailNeeds;
  readonly #waiting = new Map<string, Message[]>();

  constructor(uplink: RoomMailNeeds) {
    this.#uplink = uplink;
  }

  send(incarnation: string, message: Message): void {
    if (this.#waiting.size === 0) this.#uplink.clock.defer(() => this.flush());
    const messages = this.#waiting.get(incarnation) ?? [];
    this.#waiting.set(incarnation, messages);
    // A message with rooms in it can be large, and a notice has a limit.
    if (messages.push(message) >= messagesPerNotice || message.kind === "reports" || hasRows(message))
      this.#sendNow(incarnation, messages.splice(0));
  }

  flush(): void {
    for (const [incarnation, messages] of this.#waiting) if (messages.length > 0) this.#sendNow(incarnation, messages);
    this.#waiting.clear();
  }

  /** A notice that cannot be read counts as lost. */
  read(notice: Notice): readonly Message[] {
    try {
      return notice.topic === topic ? (JSON.parse(new TextDecoder().decode(notice.payload)) as Message[]) : [];
    } catch (caught) {
      this.#uplink.log.warn({ peer: notice.incarnation, err: caught }, "a notice could not be read");
      return [];
    }
  }

  #sendNow(incarnation: string, messages: readonly Message[]): void {
    const payload = Buffer.from(JSON.stringify(messages));
    this.#uplink.link.send({ case: "notice", value: { incarnation, topic, payload } }, payload.length);
  }
}

function hasRows(message: Message): boolean {
  return message.kind === "answer" && (message.answer as Answers["list"] | undefined)?.rows !== undefined;
}
