import { HandoverError } from "../../common/error.ts";
import type { AnySpot, CallOptions, Fleet, Ref, RoomQuery, SpotRef } from "../../sdk/index.ts";
import { type Fields, replyAsJson } from "./json-body.ts";

// The JSON side of the API. Each operation is one method of the SDK, which makes all checks but those of JSON's types.

type Kind = "string" | "number" | "list" | "object" | "any";

/** The fields that have passed `checked`. A field that an operation needs may still be missing. */
interface Given {
  readonly actor?: string;
  readonly spot?: string;
  readonly type?: string;
  readonly id?: string;
  readonly generation?: number;
  readonly timeoutMs?: number;
  readonly handler?: string;
  readonly payload?: unknown;
  readonly args?: unknown;
  readonly party?: readonly unknown[];
  readonly holdMs?: number;
  readonly cursor?: string;
  readonly limit?: number;
  readonly where?: RoomQuery<AnySpot>["where"];
  readonly orderBy?: string;
}

export interface Context {
  readonly fleet: Fleet;
  /** Aborted when the caller hangs up. */
  readonly signal: AbortSignal;
  readonly newId: () => string;
}

interface Operation {
  readonly fields: Readonly<Partial<Record<keyof Given, Kind>>>;
  /** Resolves with the body of the answer. */
  run(given: Given, context: Context): Promise<string>;
}

const target = { actor: "string", spot: "string", id: "string", generation: "number", timeoutMs: "number" } as const;
const message = { ...target, handler: "string", payload: "any" } as const;
const creation = { ...target, args: "any" } as const;

/** By the last part of their paths. */
export const operations: Readonly<Record<string, Operation>> = {
  request: {
    fields: message,
    async run(given, context) {
      const ref = refOf(given, context);
      const reply: unknown = await ref.request(needed(given, "handler"), given.payload, optionsOf(given, context));
      return reply === undefined ? "{}" : `{"reply":${replyAsJson(reply)}}`;
    },
  },
  send: {
    fields: message,
    run: (given, context) =>
      done(refOf(given, context).send(needed(given, "handler"), given.payload, optionsOf(given, context))),
  },
  create: {
    fields: creation,
    async run(given, context) {
      const ref = refOf({ ...given, id: given.id ?? context.newId() }, context);
      return pinned(await ref.create(given.args, optionsOf(given, context)));
    },
  },
  getOrCreate: {
    fields: creation,
    run: async (given, context) =>
      pinned(await refOf(given, context).getOrCreate(given.args, optionsOf(given, context))),
  },
  find: {
    fields: target,
    async run(given, context) {
      const ref = refOf(given, context);
      const found = await ref.find(optionsOf(given, context));
      if (found !== undefined) return pinned(found);
      throw new HandoverError("NotFound", `${JSON.stringify(`${ref.type}/${ref.id}`)} does not exist`);
    },
  },
  destroy: {
    fields: target,
    run: (given, context) => done(refOf(given, context).destroy(optionsOf(given, context))),
  },
  reserve: {
    fields: {
      spot: "string",
      id: "string",
      generation: "number",
      timeoutMs: "number",
      party: "list",
      holdMs: "number",
    },
    run(given, context) {
      const party = needed(given, "party").map((member) => {
        if (kindOf(member) !== "object") throw invalid("each of `party` must be an object with `type` and `id`");
        const address = checked("a member of `party`", { type: "string", id: "string" }, member as Fields);
        return { type: needed(address, "type"), id: needed(address, "id") };
      });
      const spot = refOf({ ...given, spot: needed(given, "spot") }, context) as SpotRef;
      return done(spot.reserve(party, { ...optionsOf(given, context), holdMs: given.holdMs }));
    },
  },
  list: {
    fields: { type: "string", cursor: "string", limit: "number" },
    run: async (given, { fleet }) =>
      JSON.stringify(await fleet.list(needed(given, "type"), { cursor: given.cursor, limit: given.limit })),
  },
  listRooms: {
    fields: { type: "string", where: "object", orderBy: "string", limit: "number", timeoutMs: "number" },
    async run(given, { fleet }) {
      const { where, orderBy, limit, timeoutMs } = given;
      const rooms = await fleet.listRooms(needed(given, "type"), { where, orderBy, limit, timeoutMs });
      return JSON.stringify({ rooms });
    },
  },
  hosts: {
    fields: {},
    run: async (_given, { fleet }) => JSON.stringify({ hosts: await fleet.hosts() }),
  },
};

/** `name` is one of `operations`. */
export async function perform(name: string, body: Fields, context: Context): Promise<string> {
  const operation = operations[name]!;
  return operation.run(checked(name, operation.fields, body), context);
}

/** A null counts as a field that is left out, unless the field takes any value. */
function checked(of: string, fields: Operation["fields"], body: Fields): Given {
  const given: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(body)) {
    const kind = Object.hasOwn(fields, name) ? fields[name as keyof Given] : undefined;
    if (kind === undefined) {
      const known = Object.keys(fields).join(", ") || "none";
      throw invalid(`${JSON.stringify(name.slice(0, 100))} is not a field of ${of}, which has ${known}`);
    }
    if (kind === "any" || kindOf(value) === kind) given[name] = value;
    else if (value !== null) throw invalid(`\`${name}\` must be a JSON ${kind}, and not a JSON ${kindOf(value)}`);
  }
  return given;
}

function kindOf(value: unknown): string {
  return Array.isArray(value) ? "list" : value === null ? "null" : typeof value;
}

function needed<Name extends keyof Given>(given: Given, name: Name): NonNullable<Given[Name]> {
  const value = given[name];
  if (value === undefined || value === null) throw invalid(`\`${name}\` is missing`);
  return value;
}

function refOf(given: Given, { fleet }: Context): Ref {
  const { actor, spot, generation } = given;
  if (actor !== undefined && spot === undefined) return fleet.actor(actor, needed(given, "id"), { generation });
  if (spot !== undefined && actor === undefined) return fleet.spot(spot, needed(given, "id"), { generation });
  throw invalid("give the object's type as either `actor` or `spot`");
}

function optionsOf({ timeoutMs }: Given, { signal }: Context): CallOptions {
  return { timeoutMs, signal };
}

function pinned({ type, id, generation }: Ref): string {
  return JSON.stringify({ type, id, generation });
}

async function done(call: Promise<unknown>): Promise<string> {
  await call;
  return "{}";
}

function invalid(text: string): HandoverError {
  return new HandoverError("InvalidArgument", text);
}
