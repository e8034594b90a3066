import { sleep } from "../../common/clock.ts";
import { type ActorDefinition, defineActor, type Fleet, HandoverError, type Listed, refuse } from "../../sdk/index.ts";
import { onPurpose } from "../logs.ts";
import type { Scene } from "../scene.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

/** What `onCreate` is to do. */
type Opening = "open" | "refuse" | "fail";

type Account = ActorDefinition<
  "account",
  { state: unknown; handlers: { read(self: never): number[] }; args: { opening: Opening; serial: number }; join: never }
>;

function accountType({ profile }: Scene): Account {
  return defineActor({
    type: "account",
    state: () => ({ opening: "open" as Opening, serial: 0 }),
    checkpointMs: 400,
    idleMs: profile.parking ? 200 : undefined,
    handlers: { read: (self) => [self.generation, self.state.serial] },
    onCreate(self, args: { opening: Opening; serial: number }) {
      if (args.opening === "refuse") refuse(onPurpose);
      self.state = args;
    },
    async onStart(self) {
      if (self.state.opening !== "fail") return;
      // A start that fails takes back what it has saved.
      await self.save();
      throw new Error(onPurpose);
    },
    onRecover() {},
  });
}

/** Callers that create, find, list and destroy objects, one step at a time, so that each result is known beforehand. */
export const registry: GameKind = {
  share: 0.12,
  reaches: ["AlreadyExists", "Refused", "HandlerFailed", "StaleGeneration", "listed", "generated"].map(
    (outcome) => `registry: ${outcome}`,
  ),
  setUp(scene) {
    const { dice, oracle, callers, profile, pods } = scene;
    const account = accountType(scene);
    /** The accounts that certainly exist, each with its generation and the serial that it was created with. */
    const known = new Map<string, readonly [generation: number, serial: number]>();
    let serials = 0;

    const listAll = async (fleet: Fleet): Promise<Listed[]> => {
      const listed: Listed[] = [];
      let cursor: string | undefined;
      do {
        const page = await fleet.list(account, { cursor, limit: 2 });
        listed.push(...page.objects);
        cursor = page.cursor;
      } while (cursor !== undefined);
      return listed;
    };

    const keep = async (fleet: Fleet, program: Program, id: string): Promise<void> => {
      const ref = fleet.actor(account, id);
      let stale: number | undefined;
      /** Returns false once a fault has made the account's fate unknown. */
      const step = async <Value>(
        what: string,
        call: Promise<Value>,
        expected: string | ((value: Value) => void),
      ): Promise<boolean> => {
        const result = await callers.attempt(program, `${what} of account/${id}`, call);
        const code = result instanceof HandoverError ? result.code : undefined;
        if (oracle.isLossy) return false;
        if (code !== undefined && typeof expected === "string" && expected.split(" or ").includes(code))
          oracle.count(`registry: ${code}`);
        else if (code === undefined && typeof expected !== "string") expected(result as Value);
        else if (result instanceof HandoverError && (oracle.excuses(result) || code === "DeadlineExceeded"))
          return false;
        else if (!oracle.mayHaveCrashed || known.has(id))
          oracle.fail("sdk", `${what} of account/${id} ended as ${code ?? "a success"}`);
        else return false;
        return true;
      };
      const expect = (what: string, actual: unknown, expected: unknown): void =>
        oracle.expect("sdk", `${what} of account/${id}`, actual, expected);

      const whileMissing = (): Promise<boolean> => {
        const args = { opening: dice.pick<Opening>(["open", "open", "open", "refuse", "fail"]), serial: ++serials };
        if (dice.chance(0.2)) return step("find", ref.find(), (found) => expect("the find", found?.id, undefined));
        if (stale !== undefined && dice.chance(0.2))
          return step(
            "a pinned call",
            fleet.actor(account, id, { generation: stale }).request("read"),
            "NotFound or StaleGeneration",
          );
        const creating = dice.chance(0.5) ? ref.create(args) : ref.getOrCreate(args);
        if (args.opening !== "open")
          return step("a bad create", creating, args.opening === "refuse" ? "Refused" : "HandlerFailed");
        return step("create", creating, ({ generation }) => {
          if (generation === stale) oracle.fail("sdk", `account/${id} was made again in its old generation`);
          known.set(id, [generation!, args.serial]);
        });
      };
      const whileThere = ([generation, serial]: readonly [number, number]): Promise<boolean> => {
        const args = { opening: "refuse", serial: 0 } as const;
        const isSame = (found?: { generation?: number }): void =>
          expect("the generation", found?.generation, generation);
        const pinned = fleet.actor(account, id, { generation });
        if (profile.parking && dice.chance(0.3)) {
          known.delete(id);
          stale = generation;
          return step("destroy", pinned.destroy(), () => {});
        }
        if (stale !== undefined && dice.chance(0.3))
          return step(
            "a stale call",
            fleet.actor(account, id, { generation: stale }).request("read"),
            "StaleGeneration",
          );
        return dice.pick([
          () => step("a second create", ref.create(args), "AlreadyExists"),
          () => step("getOrCreate", ref.getOrCreate(args), isSame),
          () => step("find", ref.find(), isSame),
          () => step("a call", pinned.request("read"), (read) => expect("the state", read, [generation, serial])),
        ])();
      };

      for (let steps = dice.integer(3, 10); steps > 0; steps--) {
        const entry = known.get(id);
        if (!(await (entry === undefined ? whileMissing() : whileThere(entry)))) return;
        await sleep(program.process, dice.scale(1, 250));
      }
    };

    const generate = async (fleet: Fleet, program: Program): Promise<void> => {
      const serial = ++serials;
      const made = await callers.attempt(program, "fleet.create", fleet.create(account, { opening: "open", serial }));
      if (made instanceof HandoverError) return;
      oracle.count("registry: generated");
      if (known.has(made.id)) oracle.fail("sdk", `the id ${made.id} was generated twice`);
      known.set(made.id, [made.generation!, serial]);
    };

    return {
      serve: () => ({ actors: [account] }),
      start(durationMs) {
        for (let id = dice.integer(1, 3); id > 0; id--)
          callers.after(dice.between(0, durationMs / 2), (fleet, program) => keep(fleet, program, String(id)));
        callers.after(dice.between(0, durationMs), generate);
      },
      async audit(fleet) {
        if (oracle.isLossy) return undefined;
        const [listed, hosts] = await Promise.all([listAll(fleet), fleet.hosts()]);
        const names = pods.filter(({ isGone }) => !isGone).map(({ name }) => name);
        if (
          hosts
            .map(({ hostId }) => hostId)
            .toSorted()
            .join() !== names.toSorted().join()
        )
          return "hosts() does not list the fleet";
        const ids = listed.map(({ id }) => id);
        if (ids.join() !== [...new Set(ids)].toSorted().join()) return `list() gave the ids ${ids.join()}`;
        for (const [id, entry] of known) {
          const { generation, hostId, spot } = listed.find((each) => each.id === id) ?? {};
          if (generation !== entry[0] || spot !== undefined || (hostId !== undefined && !names.includes(hostId)))
            return `list() is wrong about account/${id}`;
          const read = await fleet.actor(account, id, { generation }).request("read").catch(String);
          if (String(read) !== String(entry))
            return `account/${id} was created as ${String(entry)}, and reads ${String(read)}`;
          oracle.count("registry: listed");
        }
        return undefined;
      },
    };
  },
};
