import { isDeepStrictEqual } from "node:util";
import {
  type ActorSelf,
  type Address,
  type AnyActor,
  type AnySpot,
  defineActor,
  defineSpot,
  type Directory,
  type Durability,
  type Ref,
  type Self,
  type Tick,
} from "../sdk/index.ts";
import * as note from "./books.ts";
import type { Books, Receipt, MessageSeries } from "./books.ts";
import type { ObjectAudit } from "./check/evidence.ts";
import { type Padding, paddingFor } from "./padding.ts";

export const actorType = "ledger-actor";
export const roomTypes = { SpotWide: "ledger-spotwide-room", PerActor: "ledger-peractor-room" } as const;

export interface Setup {
  /** Tells a repeat of the opening from another run that chose the same ids. */
  readonly run: string;
  readonly stateBytes: number;
  /** 0 is no timer. */
  readonly tickMs: number;
  /** The object that this one sends to. */
  readonly peer: Address;
  readonly timeoutMs: number;
  readonly save: boolean;
  /** A player's first room. */
  readonly room?: Address;
}

export interface LedgerMessage {
  readonly from: string;
  readonly number: number;
  readonly text: string;
  /** For `hop`. */
  readonly room?: Address;
}

interface State {
  readonly books: Books;
  opened?: { readonly setup: Setup; readonly generation: number; readonly padding: Padding };
  ticking: boolean;
}

type LedgerSelf = Self<State, unknown, { tick: undefined }>;

export function keyOfAddress({ type, id }: Address): string {
  return `${type}/${id}`;
}

export function refTo(directory: Directory, { type, id }: Address): Ref {
  return type === actorType ? directory.actor(type, id) : directory.spot(type, id);
}

/**
 * The types that a host serves for the ledger. No other app, earlier or later, may be given the same `host`.
 * `onTick` hears the key of each object that ticks here. With `notesArrivals` the count of moves is exact, at the cost of
 * a turn for each.
 */
export function ledgerTypes(
  host: string,
  onTick?: (key: string) => void,
  { notesArrivals = false, durability }: { notesArrivals?: boolean; durability?: Durability } = {},
): { actors: AnyActor[]; spots: AnySpot[] } {
  function record({ state: { books }, epoch }: LedgerSelf, { from, number, text }: LedgerMessage): Receipt {
    note.noteMessage(books, from, number);
    return [number, text, host, epoch, note.noteTurn(books, host, epoch)];
  }

  function noteHost({ state: { books }, epoch }: LedgerSelf): void {
    note.noteTurn(books, host, epoch);
  }

  function recordThen(next: (self: LedgerSelf) => Promise<unknown>) {
    return async (self: LedgerSelf, message: LedgerMessage): Promise<Receipt> => {
      const receipt = record(self, message);
      await next(self);
      return receipt;
    };
  }

  function audit(self: LedgerSelf, company: readonly Address[]): ObjectAudit {
    const { state, epoch } = self;
    const { books, opened } = state;
    // The run is over, and the timer has shown that it moved with its object.
    if (books.lastTickEpoch === epoch && self.timers.clear("tick")) state.ticking = false;
    const intact =
      opened?.generation === self.generation &&
      isDeepStrictEqual(opened.padding, paddingFor(keyOfAddress(self), opened.setup.stateBytes));
    return { books, host, epoch, intact, ticking: state.ticking, company: company.map(keyOfAddress) };
  }

  const shared = {
    durability,
    state: (): State => ({ books: note.newBooks(), ticking: false }),
    timers: {
      tick(self: LedgerSelf, tick: Tick): void {
        const { epoch } = self;
        const { books } = self.state;
        note.noteTurn(books, host, epoch);
        note.noteTick(books, tick.index, tick.skipped, epoch);
        onTick?.(keyOfAddress(self));
      },
    },
    ...(notesArrivals && { onStart: noteHost, onArrive: noteHost }),
    onRecover: (self: LedgerSelf): void => note.noteRecovery(self.state.books, self.epoch),
  };
  const handlers = {
    record,
    save: recordThen((self) => self.save()),
    ask: recordThen((self) => callPeer(self, "request")),
    tell: recordThen((self) => callPeer(self, "send")),
    /** Does not wait, so the message may have to travel with its sender. A failure shows as a loss. */
    post(self: LedgerSelf, message: LedgerMessage): Receipt {
      const { stream, peer } = streamToPeer(self);
      const posted: LedgerMessage = { from: stream.sender, number: ++stream.count, text: "" };
      peer.send("record", posted, { timeoutMs: setupOf(self).timeoutMs }).catch(() => {});
      return record(self, message);
    },
  };

  const actor = defineActor({
    ...shared,
    type: actorType,
    handlers: {
      ...handlers,
      /** Returns whether the Actor is where it belongs. */
      async open(self, setup: Setup): Promise<boolean> {
        await open(self, setup);
        if (setup.room === undefined || self.currentSpot !== undefined) return self.state.books.joinsOwed <= 0;
        hop(self, setup.room);
        return false;
      },
      hop(self, message: LedgerMessage): Receipt {
        hop(self, message.room!);
        return record(self, message);
      },
      audit: (self): ObjectAudit => audit(self, self.currentSpot ? [self.currentSpot] : []),
    },
    onJoined({ state: { books } }, { spot }) {
      books.joinsOwed--;
      note.noteVisit(books, keyOfAddress(spot), "arrivals");
    },
    onJoinFailed({ state: { books } }, { error }) {
      books.joinsOwed--;
      books.joinFailures.push(`${error.code}: ${error.message}`);
    },
    onLeft: (self, { spot }) => note.noteVisit(self.state.books, keyOfAddress(spot), "departures"),
  });

  const rooms = (["SpotWide", "PerActor"] as const).map((mode) =>
    defineSpot({
      ...shared,
      type: roomTypes[mode],
      mode,
      handlers: {
        ...handlers,
        open: (self, setup: Setup): Promise<boolean> => open(self, setup).then(() => true),
        audit: (self): ObjectAudit => audit(self, [...self.members]),
      },
      onJoined: (self, member) => note.noteVisit(self.state.books, keyOfAddress(member), "arrivals"),
      onLeave: (self, member) => note.noteVisit(self.state.books, keyOfAddress(member), "departures"),
    }),
  );
  return { actors: [actor], spots: rooms };
}

async function open(self: LedgerSelf, setup: Setup): Promise<void> {
  const { state, generation } = self;
  if (state.opened === undefined) {
    state.opened = { setup, generation, padding: paddingFor(keyOfAddress(self), setup.stateBytes) };
    state.ticking = setup.tickMs > 0;
    if (state.ticking) self.timers.set("tick", { everyMs: setup.tickMs });
  }
  if (state.opened.setup.run !== setup.run) throw new Error("another run has used this id: choose another prefix");
  if (setup.save) await self.save();
}

function hop(self: ActorSelf<State, unknown, { tick: undefined }>, room: Address): void {
  const { books } = self.state;
  // A later join would replace one that is still waiting, and the callbacks could not be counted.
  if (books.joinsOwed > 0 || self.currentSpot?.id === room.id) return;
  books.joinsOwed++;
  self.join(self.spot(room.type, room.id), undefined, { timeoutMs: setupOf(self).timeoutMs });
}

async function callPeer(self: LedgerSelf, how: "request" | "send"): Promise<void> {
  const { stream, peer } = streamToPeer(self);
  const number = note.noteCall(stream);
  try {
    const message: LedgerMessage = { from: stream.sender, number, text: "" };
    const reply = await peer[how]("record", message, { timeoutMs: setupOf(self).timeoutMs });
    if (how === "request") note.noteReceipt(stream, number, "", reply as Receipt);
  } catch (caught) {
    note.noteFailure(stream, number, caught);
  }
  note.noteSettled(stream, number);
}

/** Each life is a sender of its own, so that the checker knows which calls a crash cut short. */
function streamToPeer(self: LedgerSelf): { stream: MessageSeries; peer: Ref } {
  const { peer } = setupOf(self);
  const { sent, since } = self.state.books.lives.at(-1)!;
  return { stream: (sent[0] ??= note.newStream(`${self.id}@${since}`, keyOfAddress(peer))), peer: refTo(self, peer) };
}

function setupOf({ state: { opened } }: LedgerSelf): Setup {
  if (opened === undefined) throw new Error("the object has lost the state that it was opened with");
  return opened.setup;
}
