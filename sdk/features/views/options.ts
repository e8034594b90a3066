import { types } from "node:util";
import type { Address } from "../../api/calls.ts";
import { type Check, TypeOptions } from "../../core/blueprint.ts";
import type { Precision } from "../../sync/format.ts";

/** What a type of room shows its members' clients, checked and with the defaults filled in. */
export interface Views {
  readonly view: ((state: unknown) => unknown) | undefined;
  readonly memberView: ((state: unknown, member: Address) => unknown) | undefined;
  readonly precision: Precision;
  readonly updateMs: number;
}

interface Options extends Partial<Omit<Views, "precision">> {
  readonly precision?: number | Record<string, number>;
  readonly client?: unknown;
}

/** A room that is open to clients and has no view shows an empty one, so that they know of the room. */
export const viewOptions: TypeOptions<Views | undefined> = new TypeOptions(
  (mode) => (mode === "SpotWide" || mode === "PerActor" ? ["view", "memberView", "precision", "updateMs"] : []),
  ({ view, memberView, precision = 0, updateMs = 0, client }: Options, check: Check, { takesMembers }) => {
    for (const [name, show] of Object.entries({ view, memberView })) {
      const isValid = show === undefined || (typeof show === "function" && !types.isAsyncFunction(show));
      check(isValid, `\`${name}\` must be a function of the state, and not async`);
    }
    const [fields, others] = typeof precision === "object" ? [Object.entries(precision ?? {}), 0] : [[], precision];
    for (const [name, step] of [["", others] as const, ...fields])
      check(Number.isFinite(step) && step >= 0, `\`precision${name && "."}${name}\` must be a step such as 0.01`);
    check(Number.isFinite(updateMs) && updateMs >= 0, "`updateMs` must be a number from 0 up");
    if (!takesMembers || (view ?? memberView ?? client) === undefined) return undefined;
    return { view, memberView, updateMs, precision: { fields: new Map(fields), others } };
  },
);
