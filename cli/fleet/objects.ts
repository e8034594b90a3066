import { HandoverError } from "../../common/error.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import type { ObjectLocation } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type FleetAdmin, hostNamed, promptly, typesOf } from "./fleet.ts";
import { describeMove, type Moved, moveFrom } from "./moves.ts";
import { quoted, readKey, type CommandReport, someOf, table } from "./text.ts";

export interface ListFlags {
  readonly host?: string;
  readonly limit: number;
}

export interface MoveFlags {
  readonly to?: string;
  readonly timeout: number;
}

export interface ObjectRow {
  readonly key: string;
  /** `Stored` is parked, or left by a host that died. */
  readonly state: "Running" | "Stored" | "SetAside";
  readonly hostId: string | undefined;
  readonly spot: string | undefined;
  readonly generation: number;
  readonly epoch: number;
}

const pageSize = 1_000;

export async function objects(fleet: FleetAdmin, type: string | undefined, flags: ListFlags): Promise<CommandReport> {
  const hosts = await fleet.hosts();
  const served = [...new Set([...hosts.values()].flatMap(typesOf))].sort();
  const hostId = flags.host === undefined ? undefined : hostNamed(hosts, flags.host).hostId;
  const limit = flags.limit || Infinity;
  const rows: ObjectRow[] = [];
  let truncated = false;
  for await (const row of everyObject(fleet, type === undefined ? served : [type])) {
    if (hostId !== undefined && row.hostId !== hostId) continue;
    truncated = rows.length === limit;
    if (truncated) break;
    rows.push(row);
  }
  const json = { objects: rows, truncated };
  if (rows.length === 0) return { json, lines: [], note: `No objects found. Types being served: ${someOf(served)}.` };
  const cells = rows.map(({ key, state, hostId = "", spot = "", generation, epoch }) => {
    return [quoted(key), state, quoted(hostId), quoted(spot), generation, epoch];
  });
  return {
    json,
    lines: table([["OBJECT", "STATE", "HOST", "SPOT", "GENERATION", "EPOCH"], ...cells]),
    note: truncated ? `These are the first ${limit}. --limit 0 lists all.` : undefined,
  };
}

/** Finds every object before it moves any, so a mistake changes nothing. */
export async function move(
  fleet: FleetAdmin,
  given: readonly string[],
  { to, timeout }: MoveFlags,
): Promise<CommandReport> {
  const wanted = new Set(given.map(readKey));
  const hosts = await fleet.hosts();
  const targetHost = to === undefined ? "" : hostNamed(hosts, to).hostId;
  const keysByOwner = new Map<string, string[]>();
  for (const key of wanted) {
    const { hostId } = await locate(fleet, key);
    if (hostId === undefined) {
      throw new HandoverError("NotFound", `${quoted(key)} is in the store and on no host. Its next message starts it`);
    }
    const keys = keysByOwner.get(hostId) ?? [];
    keysByOwner.set(hostId, keys);
    keys.push(key);
  }
  const alreadyThere = keysByOwner.get(targetHost) ?? [];
  keysByOwner.delete(targetHost);
  const moves: Moved[] = [];
  for (const [owner, keys] of keysByOwner) {
    moves.push(await moveFrom(fleet, hostNamed(hosts, owner), { keys, targetHost, timeoutMs: timeout }));
  }
  const stayed = alreadyThere.map((key) => `${quoted(key)} is already on ${quoted(targetHost)}`);
  return {
    json: { moves, alreadyThere },
    lines: [...stayed, ...moves.flatMap(describeMove)],
    failed: moves.some(({ reason }) => reason !== undefined),
  };
}

export async function destroy(fleet: FleetAdmin, given: string, wanted: number | undefined): Promise<CommandReport> {
  // The admin service reads 0 as any generation.
  if (wanted === 0) throw new HandoverError("InvalidArgument", "a generation is a whole number above 0");
  const { key, generation } = await locate(fleet, readKey(given));
  const timeoutMs = defaultTimeoutMs + promptly.timeoutMs;
  await fleet.entry.admin.destroy({ key, generation: wanted ?? generation }, { timeoutMs });
  return { json: { key, generation }, lines: [`${quoted(key)} destroyed`] };
}

export async function release(fleet: FleetAdmin, given: string): Promise<CommandReport> {
  const { key } = await locate(fleet, readKey(given));
  const { released } = await fleet.entry.admin.release({ key }, promptly);
  return { json: { key, released }, lines: [`${quoted(key)} ${released ? "released" : "is not set aside"}`] };
}

async function* everyObject(fleet: FleetAdmin, types: readonly string[]): AsyncGenerator<ObjectRow> {
  for (const type of types) {
    let cursor = "";
    do {
      const page = await fleet.entry.admin.listObjects({ type, cursor, limit: pageSize }, promptly);
      yield* page.objects.map(rowOf);
      cursor = page.cursor;
    } while (cursor !== "");
  }
}

export async function locate(fleet: FleetAdmin, key: string): Promise<ObjectRow> {
  const { location } = await fleet.entry.admin.inspect({ key }, promptly).catch((caught: HandoverError) => {
    if (caught.code === "NotFound") return { location: undefined };
    throw caught;
  });
  if (location !== undefined) return rowOf(location);
  throw new HandoverError("NotFound", `${quoted(key)} does not exist. Ids are case-sensitive; \`objects\` lists them`);
}

function rowOf({ key, hostId, spot, generation, epoch, setAside }: ObjectLocation): ObjectRow {
  const state = hostId !== "" ? "Running" : setAside ? "SetAside" : "Stored";
  return { key, state, hostId: hostId || undefined, spot: spot || undefined, generation, epoch };
}
