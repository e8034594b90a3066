import type { Focus } from "../../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Durability } from "../../api/definition.ts";
import { decodeWithStandIns } from "../../codec/stand-ins.ts";
import type { SavedRoster } from "../membership/formats.ts";
import type { Kept } from "../sessions/formats.ts";
import type { SavedTimer } from "../timers/formats.ts";
import { follow, Painter, type Portrait } from "./portrait.ts";

/** What `inspect` shows of an object. Within one format, fields are only added. */
export interface Insides {
  readonly format: 1;
  readonly stateVersion: number;
  /** Of its unit. An image does not say. */
  readonly durability?: Durability;
  /** The turn that its unit is in, which may be another object's. */
  readonly turn?: { readonly key: string; readonly handler: string; readonly elapsedMs: number };
  /** Missing where a note says why. */
  readonly value?: Portrait;
  readonly timers: readonly TimerRow[];
  readonly members: readonly MemberRow[];
  readonly sessions: readonly SessionRow[];
  readonly isCut: boolean;
  readonly notes: readonly string[];
}

export interface TimerRow {
  readonly name: string;
  readonly key?: string;
  /** It is the timeout of background work, whose outcome goes to the handler `name`. */
  readonly isBackground: boolean;
  /** Below 0 if its tick is late. */
  readonly dueInMs: number;
  readonly everyMs?: number;
  readonly ticks: number;
  readonly payload?: Portrait;
}

export interface MemberRow {
  readonly key: string;
  readonly status: "member" | "leaving" | "joining" | "reserved";
}

export interface SessionRow {
  /** The Actor whose client it is. */
  readonly actor: string;
  readonly status: "connected" | "disconnected" | "closing" | "lost";
  readonly callsRun: number;
  readonly framesSent: number;
  readonly framesUnacknowledged: number;
  readonly expiresInMs?: number;
}

/** What an object in memory and an image have in common. Its times are on the clock of `now`. */
export interface Facts extends Pick<Insides, "stateVersion" | "durability" | "turn" | "notes"> {
  readonly key: string;
  readonly now: number;
  readonly state: { readonly value: unknown } | undefined;
  readonly timers: readonly SavedTimer[];
  readonly roster: SavedRoster | undefined;
  readonly streams: readonly (readonly [actor: string, stream: Kept])[];
}

export type Wanted = Pick<Focus, "path" | "limit">;

const defaultLimit = 100;
const mostRows = 10_000;
/** A timer's payload has to be decoded whole to be shown. */
const payloadBytes = 4 * 2 ** 10;

/** Every field is picked by name, so that no stream's secret can get in. */
export function insidesOf(facts: Facts, { path, limit }: Wanted): Insides {
  const { key, now, state, stateVersion, durability, turn } = facts;
  limit ||= defaultLimit;
  const painter = new Painter(limit);
  const notes = [...facts.notes];
  let isCut = false;
  const firstOf = <Row>(rows: readonly Row[], what: string): Row[] => {
    const shown = rows.slice(0, Math.min(limit, mostRows));
    if (shown.length < rows.length) notes.push(`These are the first ${shown.length} of ${rows.length} ${what}.`);
    isCut ||= shown.length < rows.length;
    return shown;
  };

  const nameOf = (steps: number): string => ["state", ...path.slice(0, steps)].join(".");
  const part = state && follow(state.value, path);
  if (part && "steps" in part) notes.push(`${nameOf(part.steps)} has no ${JSON.stringify(path[part.steps])}.`);
  const value = part && "value" in part ? painter.paint(part.value, nameOf(path.length)) : undefined;
  const timers = firstOf(facts.timers, "timers").map((timer) => timerRow(timer, now, painter));
  const members = firstOf(memberRows(facts.roster, now), "members");
  const sessions = firstOf(facts.streams, "sessions").map(([actor, kept]) => sessionRow(actor || key, kept, now));
  isCut ||= painter.hasCut;
  return { format: 1, stateVersion, durability, turn, value, timers, members, sessions, isCut, notes };
}

function timerRow({ name, key, dueAt, schedule, index, payload }: SavedTimer, now: number, painter: Painter): TimerRow {
  const isBackground = name.startsWith("$");
  const portray = (): Portrait =>
    payload.length > payloadBytes
      ? { $is: `${payload.length} bytes` }
      : painter.paint(decodeWithStandIns(payload), "payload");
  return {
    name: isBackground ? name.slice(1) : name,
    key: key === "" || isBackground ? undefined : key.slice(0, 255),
    isBackground,
    dueInMs: Math.round(dueAt - now),
    everyMs: schedule.everyMs || undefined,
    ticks: index,
    payload: payload.length === 0 ? undefined : portray(),
  };
}

function memberRows(roster: SavedRoster | undefined, now: number): MemberRow[] {
  const rows: MemberRow[] = [];
  for (const [key, isToGo] of roster?.members ?? []) rows.push({ key, status: isToGo ? "leaving" : "member" });
  for (const [key, { expiresAt, approved }] of roster?.seats ?? [])
    if (expiresAt > now && !roster?.members.has(key)) rows.push({ key, status: approved ? "joining" : "reserved" });
  return rows;
}

function sessionRow(actor: string, { phase, gateway, handled, backlog, expiresAt }: Kept, now: number): SessionRow {
  return {
    actor,
    status: phase !== "open" ? phase : gateway === "" ? "disconnected" : "connected",
    callsRun: handled,
    framesSent: backlog.sent,
    framesUnacknowledged: backlog.sent - backlog.acknowledged,
    expiresInMs: Number.isFinite(expiresAt) ? Math.round(expiresAt - now) : undefined,
  };
}
