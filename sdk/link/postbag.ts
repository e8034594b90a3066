import { limits } from "../../common/limits.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { ActionAlarm, type Agenda } from "./agenda.ts";
import type { Clock } from "../../common/clock.ts";
import type { SidecarLink } from "./sidecar-link.ts";

/** Most sends have their receipt by then, and never need a letter. */
const gatherMs = 10;

/** A send that no object's image holds. */
export interface Letter {
  readonly call: Call;
  /** The store has it. It may be told again. */
  onKept(): void;
  /** The incarnation that kept it has ended, so another host may deliver it as well, at any time. */
  onLeftBehind(): void;
}

interface Write {
  readonly kept: readonly Letter[];
  readonly dropped: ReadonlyMap<Letter, () => void>;
}

/** Keeps an app's letters in the store, so that they are delivered even if the app dies. */
export class Postbag {
  readonly #link: SidecarLink;
  readonly #agenda: Agenda;
  readonly #clock: Clock;
  readonly #alarm = new ActionAlarm(() => this.#write());
  /** In the order of their numbers, so that the store never has a letter without the earlier ones. */
  #unwritten = new Set<Letter>();
  readonly #written = new Set<Letter>();
  #dropped = new Map<Letter, () => void>();
  #writing: Write | undefined;
  #bytes = 0;
  #lastId = 0;

  constructor(link: SidecarLink, agenda: Agenda, clock: Clock) {
    this.#link = link;
    this.#agenda = agenda;
    this.#clock = clock;
  }

  /** A send is waiting to be kept. */
  get isWaiting(): boolean {
    return this.#unwritten.size > 0 || !!this.#writing?.kept.length;
  }

  keep(letter: Letter): void {
    if (this.#written.has(letter)) return;
    this.#unwritten.add(letter);
    this.#writeSoon();
  }

  /** The letter goes to the store in another frame. */
  noteKept(letter: Letter): void {
    this.#written.add(letter);
    this.#bytes += letter.call.payload.length;
  }

  /** `then` runs once the store does not have the letter. */
  drop(letter: Letter, then: () => void): void {
    this.#unwritten.delete(letter);
    if (!this.#written.delete(letter)) return then();
    this.#bytes -= letter.call.payload.length;
    this.#dropped.set(letter, then);
    this.#writeSoon();
  }

  settle(id: number): void {
    const write = this.#writing;
    if (write === undefined || id !== this.#lastId) return;
    this.#writing = undefined;
    for (const letter of write.kept) letter.onKept();
    for (const then of write.dropped.values()) then();
    this.#writeSoon();
  }

  /** The store may have lost what it had. */
  rewrite(): void {
    this.#unwritten = new Set([...this.#written, ...this.#unwritten]);
    this.#written.clear();
    this.#bytes = 0;
    this.#writeSoon();
  }

  linkLost(): void {
    const dropped = [...this.#dropped, ...(this.#writing?.dropped ?? [])];
    this.#dropped = new Map();
    this.#writing = undefined;
    for (const letter of [...this.#written, ...dropped.map(([each]) => each)]) letter.onLeftBehind();
    for (const [, then] of dropped) then();
    this.rewrite();
  }

  linkOpened(): void {
    this.#writeSoon();
  }

  #writeSoon(): void {
    if (this.#unwritten.size + this.#dropped.size > 0)
      this.#agenda.setAtLatest(this.#alarm, this.#clock.now() + gatherMs);
  }

  #write(): void {
    if (this.#writing !== undefined || !this.#link.isOpen) return;
    const kept: Letter[] = [];
    for (const letter of this.#unwritten) {
      // The rest wait for room, or for their receipts.
      if (this.#written.size >= limits.outboxMessages || this.#bytes >= limits.outboxBytes) break;
      this.#unwritten.delete(letter);
      this.noteKept(letter);
      kept.push(letter);
    }
    const dropped = this.#dropped;
    if (kept.length + dropped.size === 0) return;
    this.#dropped = new Map();
    this.#writing = { kept, dropped };
    const value = {
      id: --this.#lastId,
      kept: kept.map(({ call }) => call),
      dropped: Array.from(dropped.keys(), ({ call: { sender, sequence } }) => createCall({ sender, sequence })),
    };
    this.#link.send({ case: "letters", value });
    this.#link.flush();
  }
}
