import { limits } from "../../../common/limits.ts";
import { addChore } from "../../core/hooks.ts";
import type { LiveObject, Services, TurnSelf } from "../../core/object.ts";
import { ActionAlarm } from "../../link/agenda.ts";
import { ignore } from "../../link/calls.ts";
import { checkOptions } from "../../link/payload.ts";
import type { ListOptions } from "../../link/rooms/list.ts";
import type { ListQuestion } from "../../link/rooms/messages.ts";
import { checkFields, checkQueryLength, invalid, readLimit, readQuery } from "../../link/rooms/query.ts";
import { CallFailure } from "../sessions/client-calls.ts";
import { DefinedEvent, pushText } from "../sessions/events.ts";
import { ownOutlet } from "../sessions/outlet.ts";
import { asCallFailure, openType, pace } from "./doors.ts";
import { ensureVisit, visits } from "./formats.ts";
import { fieldsOf } from "./options.ts";

// The lists of rooms that clients watch. A list's name is its type and query as JSON, and it is pushed whole.

const askEveryMs = 500;
const askTimeoutMs = 10_000;
const watchCostMs = 100;

/** One list on one host. However many of the host's Actors watch it, it is asked for and encoded once. */
class WatchedList {
  /** Each with whether a push to it is waiting for its turn. */
  readonly #watchers = new Map<LiveObject, boolean>();
  readonly #event: DefinedEvent;
  readonly #services: Services;
  readonly #type: string;
  readonly #question: ListQuestion;
  readonly #alarm = new ActionAlarm(() => void this.#ask());
  #version: string | undefined;
  #text: string | undefined;

  constructor(services: Services, name: string, { type, question }: Asked) {
    this.#event = new DefinedEvent(`$rooms ${name}`, true);
    this.#services = services;
    this.#type = type;
    this.#question = question;
    void this.#ask();
  }

  add(actor: LiveObject): void {
    if (!this.#watchers.has(actor)) this.#watchers.set(actor, false);
    this.#push(actor);
  }

  /** Returns whether anybody is left. */
  remove(actor: LiveObject): boolean {
    this.#watchers.delete(actor);
    if (this.#watchers.size === 0) this.#services.uplink.agenda.clear(this.#alarm);
    return this.#watchers.size > 0;
  }

  async #ask(): Promise<void> {
    const { uplink } = this.#services;
    const question = { ...this.#question, version: this.#version };
    const answer = await uplink.finder.ask(this.#type, question, askTimeoutMs).catch(ignore);
    if (this.#watchers.size === 0) return;
    uplink.agenda.set(this.#alarm, uplink.clock.now() + askEveryMs);
    if (answer?.rows === undefined) return;
    this.#version = answer.version;
    const text = pushText(this.#event, answer.rows);
    if (text === this.#text) return;
    this.#text = text;
    for (const actor of this.#watchers.keys()) {
      this.#push(actor);
      actor.queue.pump();
    }
  }

  #push(actor: LiveObject): void {
    if (this.#text === undefined || this.#watchers.get(actor) !== false) return;
    this.#watchers.set(actor, true);
    addChore(actor, "$rooms", () => {
      if (!this.#watchers.has(actor)) return;
      this.#watchers.set(actor, false);
      ownOutlet(actor)?.emit(this.#text!, this.#event.name);
    });
  }
}

interface Asked {
  readonly type: string;
  readonly question: ListQuestion;
}

const listsByApp = new WeakMap<Services, Map<string, WatchedList>>();

/** Throws a CallFailure for a list that the client may not have. */
function readName(actor: LiveObject, name: unknown): Asked {
  return asCallFailure(() => {
    const [type, wanted] = parsed(name);
    const blueprint = openType(actor, type, "list");
    checkOptions("watchRooms", wanted, ["where", "orderBy", "limit"]);
    const query = readQuery(wanted ?? {});
    checkFields(query, blueprint.type, fieldsOf(blueprint));
    const limit = readLimit(wanted?.limit, limits.roomsWatched);
    return { type: blueprint.type, question: { kind: "list", query, isChecked: true, limit } };
  });
}

function parsed(name: unknown): [type?: unknown, wanted?: ListOptions] {
  if (typeof name === "string") checkQueryLength(name);
  try {
    const value: unknown = typeof name === "string" && JSON.parse(name);
    if (Array.isArray(value)) return value as [];
  } catch {
    // It gets the same refusal as any other wrong name.
  }
  throw invalid("the name of a list is [type, query] as JSON");
}

function watch(actor: LiveObject, name: string, asked: Asked): void {
  const { services } = actor;
  const lists = listsByApp.get(services) ?? new Map<string, WatchedList>();
  const list = lists.get(name) ?? new WatchedList(services, name, asked);
  listsByApp.set(services, lists.set(name, list));
  list.add(actor);
}

/** Ends the Actor's watch on all lists but `kept`. */
export function keepLists(actor: LiveObject, kept: readonly unknown[]): void {
  const visit = visits.get(actor);
  if (visit === undefined) return;
  const lists = listsByApp.get(actor.services);
  for (const name of visit.lists)
    if (!kept.includes(name) && lists?.get(name)?.remove(actor) === false) lists.delete(name);
  visit.lists = visit.lists.filter((name) => kept.includes(name));
}

/** `$watch`. The input is `[kept, added?]`. Naming what stays also ends the watches of a page that has been reloaded. */
export function watchForClient({ object: actor }: TurnSelf, input: unknown): void {
  const [kept, added] = Array.isArray(input) ? (input as unknown[]) : [];
  if (!Array.isArray(kept)) throw new CallFailure("InvalidArgument", "a watch is [kept, added], with names of lists");
  keepLists(actor, kept);
  if (added === undefined) return;
  const asked = readName(actor, added);
  const visit = ensureVisit(actor);
  const lists = [...new Set([...visit.lists, added as string])];
  if (lists.length > limits.listsWatched)
    throw new CallFailure("Overloaded", `a client can watch ${limits.listsWatched} lists at a time; close one first`);
  pace(actor, watchCostMs);
  visit.lists = lists;
  watch(actor, added as string, asked);
}

/** Goes on with the lists that an Actor had on its last host, but for any that this release does not offer. */
export function resumeLists(actor: LiveObject): void {
  if (ownOutlet(actor) === undefined) keepLists(actor, []);
  for (const name of visits.get(actor)?.lists ?? []) {
    try {
      watch(actor, name, readName(actor, name));
    } catch (caught) {
      if (!(caught instanceof CallFailure)) throw caught;
    }
  }
}
