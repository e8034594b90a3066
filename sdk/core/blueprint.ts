import { types } from "node:util";
import { HandoverError } from "../../common/error.ts";
import { isTypeName, typeNameRule } from "../../common/key.ts";
import type { Durability, SpotMode, StateAdapter } from "../api/definition.ts";
import { type Codec, copyIfCarried, createCodec, type Registered } from "../codec/index.ts";

/** A handler or hook. The compiler has checked its types at the definition, and the runtime needs none of them. */
export type Callback = (self: object, first?: unknown, second?: unknown) => unknown;
/** What a callback's `self` has, for the runtime alone. */
interface CallbackRunner {
  runCallback(name: string, callback: Callback, first: unknown, second: unknown): unknown;
}
export type ObjectMode = SpotMode | "Actor";
export type Check = (holds: boolean, rule: string) => asserts holds;
type Convert = (state: unknown) => unknown;

const objectHooks = [
  "onCreate",
  "onStart",
  "onArrive",
  "onVersionChange",
  "onRecover",
  "onUndelivered",
  "onClose",
] as const;
const safePointHooks = ["onRelocationWaiting", "onRelocationReady"] as const;

const objectOptions = [
  "type",
  "state",
  "local",
  "handlers",
  "policy",
  "classes",
  "stateVersion",
  "migrate",
  "durability",
  "checkpointMs",
  "idleMs",
  "turnTimeoutMs",
  "capacity",
  ...objectHooks,
];
const optionsByMode: Record<ObjectMode, readonly string[]> = {
  Actor: objectOptions,
  Instance: [...objectOptions, "mode"],
  PerActor: [...objectOptions, "mode"],
  SpotWide: [...objectOptions, "mode", "selfTimed", ...safePointHooks],
};

type Hooks = Readonly<Partial<Record<`on${string}`, Callback>>>;

/** The options that one feature adds to definitions, and what it makes of them for each type. */
export class TypeOptions<Settings> {
  readonly namesFor: (mode: ObjectMode) => readonly string[];
  readonly #read: (options: never, check: Check, blueprint: Blueprint) => Settings;
  readonly #settings = new WeakMap<Blueprint, Settings>();

  constructor(
    namesFor: (mode: ObjectMode) => readonly string[],
    read: (options: never, check: Check, blueprint: Blueprint) => Settings,
  ) {
    this.namesFor = namesFor;
    this.#read = read;
  }

  define(blueprint: Blueprint, options: object, check: Check): void {
    this.#settings.set(blueprint, this.#read(options as never, check, blueprint));
  }

  of(blueprint: Blueprint): Settings {
    return this.#settings.get(blueprint) as Settings;
  }
}

interface Options extends Hooks {
  readonly type?: unknown;
  readonly mode?: SpotMode;
  readonly state?: () => unknown;
  readonly local?: Convert;
  readonly handlers?: Record<string, Callback>;
  readonly policy?: string | StateAdapter<unknown>;
  readonly classes?: readonly Registered[];
  readonly stateVersion?: number;
  readonly migrate?: { readonly from?: Record<string, Convert>; readonly to?: Record<string, Convert> };
  readonly durability?: Durability;
  readonly checkpointMs?: number;
  readonly idleMs?: number;
  readonly turnTimeoutMs?: number;
  readonly capacity?: number;
  readonly selfTimed?: boolean;
}

/** A definition, checked and with its defaults filled in. */
export class Blueprint {
  readonly kind: "actor" | "spot";
  readonly type: string;
  readonly mode: ObjectMode;
  readonly state: () => unknown;
  readonly local: Convert | undefined;
  readonly handlers: ReadonlyMap<string, Callback>;
  readonly hooks: Hooks;
  /** As they were given. Another copy of the SDK makes its own definition from them. */
  readonly options: object;
  readonly policy: "preserve" | "recreate" | "pinned";
  readonly adapter: StateAdapter<unknown> | undefined;
  readonly codec: Codec;
  readonly stateVersion: number;
  readonly migrateFrom: ReadonlyMap<number, Convert>;
  readonly migrateTo: ReadonlyMap<number, Convert>;
  readonly durability: Durability | undefined;
  readonly checkpointMs: number;
  readonly idleMs: number | undefined;
  readonly turnTimeoutMs: number;
  readonly capacity: number | undefined;
  readonly selfTimed: boolean;

  constructor(kind: "actor" | "spot", given: object, added: readonly TypeOptions<unknown>[]) {
    const options = given as Options;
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
    const known = [...optionsByMode[this.mode], ...added.flatMap(({ namesFor }) => namesFor(this.mode))];
    checkNames(check, options, known, kind === "actor" ? "an Actor" : `a Spot of mode ${this.mode}`);

    check(typeof state === "function", "`state` must be a function that returns the first state");
    this.state = state;
    this.local = options.local;
    this.options = given;
    const hooks = known.filter((name) => /^on[A-Z]/.test(name) && options[name as `on${string}`] !== undefined);
    this.hooks = Object.fromEntries(hooks.map((name) => [name, timed(name, options[name as `on${string}`]!)]));
    this.handlers = callbacks(check, "handlers", options.handlers);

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

    const { checkpointMs = 5_000, idleMs, turnTimeoutMs = 60_000 } = options;
    check(Number.isFinite(checkpointMs) && checkpointMs > 0, "`checkpointMs` must be a number above 0");
    check(idleMs === undefined || (typeof idleMs === "number" && idleMs > 0), "`idleMs` must be a number above 0");
    check(typeof turnTimeoutMs === "number" && turnTimeoutMs > 0, "`turnTimeoutMs` must be a number above 0");
    check(isCount(options.capacity ?? 1), "`capacity` must be a whole number above 0");
    check(
      [undefined, "confirmed", "real-time", "periodic"].includes(options.durability),
      "`durability` must be confirmed, real-time or periodic",
    );
    this.durability = options.durability;
    this.checkpointMs = checkpointMs;
    this.idleMs = idleMs;
    this.turnTimeoutMs = turnTimeoutMs;
    this.capacity = options.capacity;

    this.selfTimed = options.selfTimed === true;
    check(!this.selfTimed || policy !== "pinned", "a `pinned` Spot never moves, so it cannot be `selfTimed`");
    for (const hook of safePointHooks) check(this.selfTimed || !options[hook], `\`${hook}\` needs \`selfTimed: true\``);
    for (const each of added) each.define(this, options, check);
  }

  /** Whether the state goes to the codec as it is. */
  get hasPlainState(): boolean {
    return this.policy !== "recreate" && this.adapter === undefined;
  }

  /** A copy, since `state` may return a constant, or part of one, which objects would share until one of them moved. */
  firstState(): unknown {
    return this.hasPlainState ? this.codec.copyPlainParts(this.state()) : this.state();
  }

  /** A state that is not plain is returned as it is. */
  copyOf(state: unknown): unknown {
    // The next checkpoint reports a state that cannot be carried.
    return this.hasPlainState ? copyIfCarried(this.codec, state) : state;
  }

  reads(version: number): boolean {
    return version === this.stateVersion || this.migrateFrom.has(version);
  }

  /** Makes the current state from what `version` saved. `prototypes` gets those of a state that needs no migration. */
  decodeState(bytes: Uint8Array, version: number, prototypes?: Set<object | null>): unknown {
    const { adapter, codec, stateVersion } = this;
    if (version === stateVersion) {
      const saved = codec.decode(bytes, undefined, prototypes);
      return adapter ? adapter.restore(saved) : saved;
    }
    if (this.policy === "recreate") return this.state();
    const migrate = this.migrateFrom.get(version);
    if (migrate === undefined)
      throw new Error(`the state has version ${version}, which \`migrate.from\` does not read`);
    return migrate(codec.decode(bytes));
  }

  get takesMembers(): boolean {
    return this.mode === "SpotWide" || this.mode === "PerActor";
  }
}

/** Whether `defineActor` or `defineSpot` has returned it, in this copy of the SDK or in another. */
export function isDefinition(value: unknown): value is Blueprint {
  return value instanceof Blueprint || (typeof value === "object" && value !== null && "migrateFrom" in value);
}

/** Whether a wire format can hold it as a count that is not "no limit". */
export function isCount(value: number): boolean {
  return Number.isInteger(value) && value > 0 && value < 2 ** 32;
}

export function checker(subject: string): Check {
  return (holds, rule) => {
    if (!holds) throw invalid(subject, rule);
  };
}

function invalid(subject: string, rule: string): HandoverError {
  return new HandoverError("InvalidDefinition", `${subject}: ${rule}`);
}

export function checkNames(check: Check, options: object, known: readonly string[], what: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    check(known.includes(name), `\`${name}\` is not an option of ${what}`);
    check(!/^(on[A-Z]|local$)/.test(name) || typeof value === "function", `\`${name}\` must be a function`);
  }
}

export function callbacks(check: Check, option: string, given: Record<string, Callback> = {}): Map<string, Callback> {
  for (const [name, callback] of Object.entries(given)) {
    check(typeof callback === "function", `\`${option}.${name}\` must be a function`);
    check(name !== "" && !name.startsWith("$"), `a name in \`${option}\` must not be empty or start with $`);
  }
  return new Map(Object.entries(given).map(([name, callback]) => [name, timed(name, callback)]));
}

/** A callback whose promise the turn's timeout can cut short, and whose runs and errors are counted under `name`. */
export function timed(name: string, callback: Callback): Callback {
  return (self, first, second) => (self as CallbackRunner).runCallback(name, callback, first, second);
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
