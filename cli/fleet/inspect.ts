import { messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { InspectResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { StoredUnitFormat } from "../../proto/gen/handover/backup/v1/backup_format.ts";
import type { Insides, Wanted } from "../../sdk/features/inspection/insides.ts";
import { storedInsidesOf } from "../../sdk/features/inspection/stored.ts";
import { type FleetAdmin, promptly, type Registered } from "./fleet.ts";
import { locate, type ObjectRow } from "./objects.ts";
import { portraitLine, portraitLines } from "./portrait-lines.ts";
import { type Cell, type CommandReport, quoted, readKey, someOf, table } from "./text.ts";

export interface InspectFlags {
  readonly path?: string[];
  readonly limit: number;
}

interface Look {
  readonly source?: "memory" | "store";
  readonly insides?: Insides;
  readonly notes: readonly string[];
}

/** Shows what the object's app has in memory or, failing that, what the store has. Neither starts the object. */
export async function inspect(fleet: FleetAdmin, given: string, flags: InspectFlags): Promise<CommandReport> {
  const row = await locate(fleet, readKey(given));
  const { key, hostId = "", spot = "" } = row;
  const focus = { path: flags.path ?? [], limit: Math.min(flags.limit || Infinity, limits.inspectedValues) };
  const owner = (await fleet.hosts()).get(hostId);
  const live = await askOwner(fleet, owner, key, focus);
  const { phase, queuedMessages, unitObjects, nextHandlers } = live.phase ? live : {};
  const { source, insides, notes }: Look = live.insides?.length
    ? { source: "memory", insides: JSON.parse(Buffer.from(live.insides).toString()) as Insides, notes: [] }
    : await lookInStore(fleet, key, focus, whyNotLive(row, live));
  const { format: _, notes: ownNotes = [], ...shown } = insides ?? {};
  const cutNote = insides?.isCut ? ["Some of it is cut. --path picks a part, and --limit shows more."] : [];
  const allNotes = [...notes, ...ownNotes, ...cutNote];

  const { turn } = insides ?? {};
  const running = turn && `${quoted(turn.handler)} of ${quoted(turn.key)}, for ${turn.elapsedMs} ms`;
  const lines = table([
    ["Object", quoted(key)],
    ["State", row.state],
    ["Host", quoted(hostId)],
    ["App version", quoted(owner?.appVersion ?? "")],
    ["Spot", quoted(spot)],
    ["Generation", row.generation],
    ["Epoch", row.epoch],
    ["Phase", phase],
    ["Durability", insides?.durability],
    ["Turn", running ?? (source === "memory" ? "none" : undefined)],
    ["Queued messages", nextHandlers?.length ? `${queuedMessages}: ${someOf(nextHandlers)}` : queuedMessages],
    ["Unit", unitObjects && someOf(unitObjects)],
    ["Read from", source],
  ]);
  const host = { appVersion: owner?.appVersion, phase, queuedMessages, nextHandlers, unitObjects };
  return {
    json: { ...row, ...host, source, ...shown, notes: allNotes },
    lines: insides === undefined ? lines : lines.concat(sectionsOf(insides, focus.path)),
    note: allNotes.length === 0 ? undefined : allNotes.join(" "),
  };
}

async function askOwner(
  fleet: FleetAdmin,
  owner: Registered | undefined,
  key: string,
  focus: Wanted,
): Promise<Partial<InspectResponse>> {
  if (owner === undefined) return {};
  return fleet
    .withHost(owner, (admin) => admin.inspect({ key, focus }, promptly))
    .catch((caught: unknown) => ({ whyNoInsides: `its host could not be asked: ${messageOf(caught)}` }));
}

function whyNotLive({ state }: ObjectRow, { whyNoInsides, phase }: Partial<InspectResponse>): string {
  if (state === "SetAside") return "it is set aside: its code killed or blocked a host";
  if (state === "Stored") return "it is on no host, and its next message starts it";
  return whyNoInsides || (phase ? "its host has a 0.1.0 sidecar, which cannot ask the app" : "it is changing hosts");
}

async function lookInStore(fleet: FleetAdmin, key: string, focus: Wanted, why: string): Promise<Look> {
  try {
    const { units } = await fleet.entry.admin.exportUnits({ keys: [key] }, promptly);
    const insides = units[0] && storedInsidesOf(StoredUnitFormat.decode(units[0]).objects, key, focus);
    if (insides === undefined) return { notes: [`It has never been saved, and ${why}.`] };
    return { source: "store", insides, notes: [`This is its last save, because ${why}.`] };
  } catch (caught) {
    return { notes: [`Its last save could not be read (${messageOf(caught)}), and ${why}.`] };
  }
}

function sectionsOf({ timers, members, sessions, value }: Insides, path: readonly string[]): string[] {
  const inMs = (ms: number | undefined): Cell => (ms === undefined ? undefined : `${ms} ms`);
  const section = (head: string[], rows: Cell[][]): string[] =>
    rows.length > 0 ? ["", ...table([head, ...rows])] : [];
  const state = value === undefined ? undefined : portraitLines(value);
  return [
    section(
      ["TIMER", "KEY", "DUE IN", "EVERY", "TICKS", "PAYLOAD"],
      timers.map(({ name, key = "", isBackground, dueInMs, everyMs, ticks, payload }) => [
        isBackground ? `${quoted(name)} (background work)` : quoted(name),
        quoted(key),
        inMs(dueInMs),
        inMs(everyMs),
        ticks,
        payload === undefined ? undefined : portraitLine(payload),
      ]),
    ),
    section(
      ["MEMBER", "STATUS"],
      members.map(({ key, status }) => [quoted(key), status]),
    ),
    section(
      ["SESSION", "STATUS", "CALLS", "FRAMES", "UNACKNOWLEDGED", "EXPIRES IN"],
      sessions.map(({ actor, status, callsRun, framesSent, framesUnacknowledged, expiresInMs }) => [
        quoted(actor),
        status,
        callsRun,
        framesSent,
        framesUnacknowledged,
        inMs(expiresInMs),
      ]),
    ),
    state === undefined ? [] : ["", ...state.with(0, `${["state", ...path.map(quoted)].join(".")} = ${state[0]!}`)],
  ].flat();
}
