import type { Gate } from "../../api/sessions.ts";
import { type Blueprint, checkNames, TypeOptions } from "../../core/blueprint.ts";

/** What a type allows its clients: the option `client`, checked and with its defaults filled in. A room has only `gates`. */
export interface Access {
  readonly gates: ReadonlyMap<string, Gate>;
  readonly graceMs: number;
  readonly secondLogin: "replace" | "refuse";
  readonly backlogBytes: number;
}

type AccessOptions = Partial<Omit<Access, "gates">> & { readonly calls?: Record<string, Gate> };

const hooks = ["onConnect", "onDisconnect", "onReconnect", "onSessionEnd"] as const;

const namesByKind = {
  actor: ["calls", "graceMs", "secondLogin", "backlogBytes"],
  spot: ["calls", "list", "join", "create", "keepsSeats"],
};

export const clientOptions: TypeOptions<Access | undefined> = new TypeOptions(
  (mode) => (mode === "Actor" ? ["client", ...hooks] : mode === "Instance" ? [] : ["client"]),
  ({ client }: { client?: AccessOptions }, check: (holds: boolean, rule: string) => void, blueprint) => {
    checkNames(check, client ?? {}, namesByKind[blueprint.kind], "`client`");
    for (const hook of hooks) check(!!client || !blueprint.hooks[hook], `\`${hook}\` needs the option \`client\``);
    return client && readAccess(client, blueprint.handlers, check);
  },
);

/** Undefined for a type to which no client can be bound. */
export function accessOf(blueprint: Blueprint): Access | undefined {
  return blueprint.kind === "actor" ? clientOptions.of(blueprint) : undefined;
}

/** Undefined for a handler of an Actor or a room that is closed to clients. */
export function gateOf(blueprint: Blueprint, handler: string): Gate | undefined {
  return clientOptions.of(blueprint)?.gates.get(handler);
}

export function isGate(gate: Gate): boolean {
  return gate === true || typeof gate?.["~standard"]?.validate === "function";
}

function readAccess(
  { calls = {}, graceMs = 30_000, secondLogin = "replace", backlogBytes = 4 * 2 ** 20 }: AccessOptions,
  handlers: ReadonlyMap<string, unknown>,
  check: (holds: boolean, rule: string) => void,
): Access {
  for (const [name, gate] of Object.entries(calls)) {
    check(handlers.has(name), `\`client.calls.${name}\` is not one of its handlers`);
    check(
      isGate(gate),
      `\`client.calls.${name}\` must be a Standard Schema validator, or true for a handler that takes no input`,
    );
  }
  check(Number.isFinite(graceMs) && graceMs >= 0, "`client.graceMs` must be a number from 0 up");
  check(secondLogin === "replace" || secondLogin === "refuse", "`client.secondLogin` must be replace or refuse");
  check(Number.isFinite(backlogBytes) && backlogBytes > 0, "`client.backlogBytes` must be a number above 0");
  return { gates: new Map(Object.entries(calls)), graceMs, secondLogin, backlogBytes };
}
