import { types } from "node:util";
import { HandoverError } from "../../common/error.ts";
import { isTypeName, typeNameRule } from "../../common/key.ts";
import type { SpotMode, StateAdapter } from "../api/definition.ts";
import { type Class, type Codec, createCodec } from "../codec/index.ts";
import { type Access, accessOf, type AccessOptions, accessOptions } from "../sessions/access.ts";
import type { TurnSelf } from "./self.ts";

/** A handler or hook. The compiler has checked its types at the definition, and the runtime needs none of them. */
export type Callback = (self: TurnSelf, first?: unknown, second?: unknown) => unknown;
type Convert = (state: unknown) => unknown;

const objectHooks = ["onCreate", "onStart", "onArrive", "onRecover", "onClose"] as const;
const sessionHooks = ["onConnect", "onDisconnect", "onReconnect", "onSessionEnd"] as const;
const actorHooks = ["onJoined", "onJoinFailed", "onLeft", ...sessionHooks] as const;
const memberHooks = ["onJoin", "onJoined", "onLeave"] as const;
const safePointHooks = ["onRelocationWaiting", "onRelocationReady"] as const;
export type HookName = (typeof objectHooks | typeof actorHooks | typeof memberHooks | typeof safePointHooks)[number];

const objectOptions = [
  "type",
  "state",
  "local",
  "handlers",
  "timers",
  "timerPayloads",
  "policy",
  "classes",
  "stateVersion",
  "migrate",
  "checkpointMs",
  "idleMs",
  "capacity",
  ...objectHooks,
];
const memberOptions = ["members", "maxMembers", ...memberHooks];
const optionsByMode: Record<SpotMode | "Actor", readonly string[]> = {
  Actor: [...objectOptions, "client", ...actorHooks],
  Instance: [...objectOptions, "mode"],
  PerActor: [...objectOptions, "mode", ...memberOptions],
  SpotWide: [...objectOptions, "mode", ...memberOptions, "selfTimed", ...safePointHooks],
};

interface Options extends Partial<Record<HookName, Callback>> {
  readonly type?: unknown;
  readonly mode?: SpotMode;
  readonly state?: () => unknown;
  readonly local?: Convert;
  readonly handlers?: Record<string, Callback>;
  readonly timers?: Record<string, Callback>;
  readonly policy?: string | StateAdapter<unknown>;
  readonly classes?: readonly Class[];
  readonly stateVersion?: number;
  readonly migrate?: { readonly from?: Record<string, Convert>; readonly to?: Record<string, Convert> };
  readonly checkpointMs?: number;
  readonly idleMs?: number;
  readonly capacity?: number;
  readonly members?: readonly unknown[] | (() => readonly unknown[]);
  readonly maxMembers?: number;
  readonly selfTimed?: boolean;
  readonly client?: AccessOptions;
}

/** A definition, checked and with its defaults filled in. */
export class Blueprint {
  readonly kind: "actor" | "spot";
  readonly type: string;
  readonly mode: SpotMode | "Actor";
  readonly state: () => unknown;
  readonly local: Convert | undefined;
  readonly handlers: ReadonlyMap<string, Callback>;
  readonly timers: ReadonlyMap<string, Callback>;
  readonly hooks: Partial<Record<HookName, Callback>>;
  readonly policy: "preserve" | "recreate" | "pinned";
  readonly adapter: StateAdapter<unknown> | undefined;
  readonly codec: Codec;
  readonly stateVersion: number;
  readonly migrateFrom: ReadonlyMap<number, Convert>;
  readonly migrateTo: ReadonlyMap<number, Convert>;
  readonly checkpointMs: number;
  readonly idleMs: number | undefined;
  readonly capacity: number | undefined;
  readonly maxMembers: number;
  readonly selfTimed: boolean;
  /** Undefined for a type that takes no client. */
  readonly access: Access | undefined;
  #memberTypes: ReadonlySet<string> | (() => ReadonlySet<string> | undefined) | undefined;

  constructor(kind: "actor" | "spot", options: Options) {
    const { type, state, policy = "preserve" } = options;
    if (!isTypeName(type)) throw invalid(`the type ${JSON.stringify(type)}`, `its name must be ${typeNameRule}`);
    const check: Check = checker(`the type "${type}"`);
    this.kind = kind;
    this.type = type;
    this.mode = kind === "actor" ? "Actor" : (options.mode ?? "SpotWide");
    check(
      kind === "actor" || ["SpotWide", "PerActor", "Instance"].includes(this.mode),
      "`mode` must be SpotWide, PerActor or Instance",
    );
    checkNames(check, options, optionsByMode[this.mode], kind === "actor" ? "an Actor" : `a Spot of mode ${this.mode}`);

    check(typeof state === "function", "`state` must be a function that returns the first state");
    this.state = state;
    this.local = options.local;
    this.hooks = options;
    this.handlers = callbacks(check, "handlers", options.handlers);
    this.timers = callbacks(check, "timers", options.timers);

    if (typeof policy === "string") {
      check(
        policy === "preserve" || policy === "recreate" || policy === "pinned",
        "`policy` must be preserve, recreate, pinned or preserveStateWith(...)",
      );
      this.policy = policy;
    } else {
      check(
        typeof policy?.capture === "function" && typeof policy.restore === "function",
        "preserveStateWith needs `capture` and `restore`",
      );
      this.policy = "preserve";
      this.adapter = policy;
    }
    this.codec = createCodec(options.classes);
    this.stateVersion = options.stateVersion ?? 1;
    check(isCount(this.stateVersion), "`stateVersion` must be a whole number above 0");
    checkNames(check, options.migrate ?? {}, ["from", "to"], "`migrate`");
    this.migrateFrom = migrations(check, "migrate.from", options.migrate?.from, this.stateVersion);
    this.migrateTo = migrations(check, "migrate.to", options.migrate?.to, this.stateVersion);
    check(
      policy !== "recreate" || options.migrate === undefined,
      "`recreate` carries no state, so there is none to `migrate`",
    );

    const makers = [
      state,
      ...Object.values(this.adapter ?? {}),
      ...this.migrateFrom.values(),
      ...this.migrateTo.values(),
    ];
    check(
      !makers.some(types.isAsyncFunction),
      "`state`, `migrate` and an adapter must not be async; load what you need in `onStart`",
    );

    for (const name of ["checkpointMs", "idleMs"] as const) {
      const value = options[name];
      check(value === undefined || (Number.isFinite(value) && value > 0), `\`${name}\` must be a number above 0`);
    }
    for (const name of ["capacity", "maxMembers"] as const) {
      check(options[name] === undefined || isCount(options[name]), `\`${name}\` must be a whole number above 0`);
    }
    this.checkpointMs = options.checkpointMs ?? 5_000;
    this.idleMs = options.idleMs;
    this.capacity = options.capacity;
    this.maxMembers = options.maxMembers ?? Infinity;
    const { members } = options;
    this.#memberTypes = typeof members === "function" ? () => actorTypes(check, members()) : actorTypes(check, members);

    checkNames(check, options.client ?? {}, accessOptions, "`client`");
    this.access = options.client && accessOf(options.client, this.handlers, check);
    for (const hook of sessionHooks) check(!!this.access || !options[hook], `\`${hook}\` needs the option \`client\``);

    this.selfTimed = options.selfTimed === true;
    check(!this.selfTimed || policy !== "pinned", "a `pinned` Spot never moves, so it cannot be `selfTimed`");
    for (const hook of safePointHooks) check(this.selfTimed || !options[hook], `\`${hook}\` needs \`selfTimed: true\``);
  }

  get memberTypes(): ReadonlySet<string> | undefined {
    if (typeof this.#memberTypes === "function") this.#memberTypes = this.#memberTypes();
    return this.#memberTypes;
  }

  /** Whether the state goes to the codec as it is. */
  get hasPlainState(): boolean {
    return this.policy !== "recreate" && this.adapter === undefined;
  }

  /** A copy, since `state` may return a constant, or part of one, which objects would share until one of them moved. */
  firstState(): unknown {
    const state = this.state();
    if (!this.hasPlainState) return state;
    try {
      return this.codec.decode(this.codec.encode(state, "state"));
    } catch {
      // The first checkpoint reports it, like any other state that cannot be carried.
      return state;
    }
  }

  get takesMembers(): boolean {
    return this.mode === "SpotWide" || this.mode === "PerActor";
  }
}

export class EntrySpot {
  readonly kind = "entry";
  readonly #hooks: Pick<Options, "onJoined" | "onLeave">;
  readonly #memberTypes: ReadonlySet<string> | undefined;

  constructor(given: object) {
    const options: Options = given;
    const check: Check = checker("the Entry Spot");
    checkNames(check, options, ["members", "onJoined", "onLeave"], "an Entry Spot");
    this.#hooks = options;
    this.#memberTypes = actorTypes(check, options.members);
  }

  run(hook: "onJoined" | "onLeave", actor: TurnSelf): unknown {
    return this.#memberTypes?.has(actor.type) === false ? undefined : this.#hooks[hook]?.(actor);
  }
}

/** Whether a wire format can hold it as a count that is not "no limit". */
export function isCount(value: number): boolean {
  return Number.isInteger(value) && value > 0 && value < 2 ** 32;
}

type Check = (holds: boolean, rule: string) => asserts holds;

function checker(subject: string): Check {
  return (holds, rule) => {
    if (!holds) throw invalid(subject, rule);
  };
}

function invalid(subject: string, rule: string): HandoverError {
  return new HandoverError("InvalidDefinition", `${subject}: ${rule}`);
}

function checkNames(check: Check, options: object, known: readonly string[], what: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    check(known.includes(name), `\`${name}\` is not an option of ${what}`);
    check(!/^(on[A-Z]|local$)/.test(name) || typeof value === "function", `\`${name}\` must be a function`);
  }
}

function callbacks(check: Check, option: string, given: Record<string, Callback> = {}): Map<string, Callback> {
  for (const [name, callback] of Object.entries(given)) {
    check(typeof callback === "function", `\`${option}.${name}\` must be a function`);
    check(name !== "" && !name.startsWith("$"), `a name in \`${option}\` must not be empty or start with $`);
  }
  return new Map(Object.entries(given));
}

function migrations(
  check: Check,
  option: string,
  given: Record<string, Convert> = {},
  own: number,
): Map<number, Convert> {
  const entries = Object.entries(given).map(([name, convert]): [number, Convert] => {
    const version = Number(name);
    check(
      isCount(version) && version !== own,
      `\`${option}\` takes versions other than \`stateVersion\`, and not ${name}`,
    );
    check(typeof convert === "function", `\`${option}[${name}]\` must be a function`);
    return [version, convert];
  });
  // The newest first, since it loses the least.
  return new Map(entries.reverse());
}

function actorTypes(check: Check, members: unknown): Set<string> | undefined {
  if (members === undefined) return undefined;
  const isActor = (member: unknown): member is Blueprint => member instanceof Blueprint && member.kind === "actor";
  check(
    Array.isArray(members) && members.length > 0 && members.every(isActor),
    "`members` must be a list of what defineActor returned; where two modules import each other, write `() => [...]`",
  );
  return new Set(members.map((member) => member.type));
}
