import type { Reach } from "../../cli/fleet/backup/alter.ts";
import { exportUnits } from "../../cli/fleet/backup/export.ts";
import { importUnits, listUnit } from "../../cli/fleet/backup/import.ts";
import { purgeObjects } from "../../cli/fleet/backup/purge.ts";
import { Census, type Scope } from "../../cli/fleet/backup/scope.ts";
import { StoredUnitFormat } from "../../proto/gen/handover/backup/v1/backup_format.ts";
import type { StoredUnit } from "../../proto/gen/handover/backup/v1/backup_pb.ts";
import { plainCodec } from "../../sdk/codec/index.ts";
import { readImage, statesIn } from "../../sdk/core/image.ts";
import { defineActor, defineSpot, type Fleet, HandoverError } from "../../sdk/index.ts";
import type { BackupCalls } from "../../sidecar/backup/calls.ts";
import { incarnationOf } from "../../sidecar/fixtures/insides.ts";
import type { Scene } from "../scene.ts";
import type { Pod, Program } from "../world.ts";
import type { GameKind } from "./game.ts";

/** A guild's turn writes the same stamp into the guild and into each member. */
interface Stamped {
  guild: string;
  count: number;
  members: string[];
}

const unstamped = (): Stamped => ({ guild: "", count: 0, members: [] });
const patiently = { timeoutMs: 90_000 };

/** Exports while scribes hop between guilds, an import over a running sender, and a purge. */
export const archive: GameKind = {
  share: 0.1,
  reaches: ["exported rooms checked", "imports checked", "purges checked"],
  setUp(scene) {
    const { dice, callers, oracle, store } = scene;
    const guilds = ["0", "1", "2"];
    const scribes = Array.from({ length: dice.integer(2, 6) }, (_, index) => `${index}`);

    const hop = async (fleet: Fleet): Promise<void> => {
      const [from, to] = [dice.pick(guilds)!, dice.pick(guilds)!];
      await fleet.spot("guild", to).getOrCreate();
      await fleet.actor("scribe", dice.pick(scribes)!).request("hop", to);
      await fleet.spot("guild", from).getOrCreate();
      await fleet.spot("guild", from).request("stamp");
    };
    const checkExport = async (_: Fleet, program: Program): Promise<void> => {
      const before = scribes.map((id) => `scribe/${id}`).filter((key) => store.locate(key) !== undefined);
      const units = await exported(reachFrom(scene, program), dice.chance(0.5) ? {} : { type: "scribe" });
      const keys = units.flatMap(({ objects }) => objects.map(({ key }) => key));
      if (new Set(keys).size < keys.length) oracle.fail("sdk", `an export has an object twice: ${keys.join()}`);
      const missing = before.find((key) => !keys.includes(key));
      if (missing !== undefined && !oracle.isLossy) oracle.fail("sdk", `an export lacks ${missing}`);
      for (const { objects } of units) {
        if (!objects[0]!.key.startsWith("guild/") || oracle.isLossy) continue;
        const [room, ...members] = objects.map(({ key, image }) => ({ key, ...stampIn(image) }));
        for (const { key, guild, count } of members) {
          if (guild !== room!.guild || !room!.members.includes(key)) continue;
          oracle.expect("sdk", `the stamp of the exported ${key}`, count, room!.count);
          oracle.count("exported rooms checked");
        }
      }
    };
    // The second import starts from the same image as the first, whose sends the reader still remembers.
    const checkImport = async (fleet: Fleet, program: Program): Promise<void> => {
      const reach = reachFrom(scene, program);
      const author = fleet.actor("author", "0");
      const first = await author.request("write", "first", patiently);
      const units = (await exported(reach, { key: "author/0" })).map((unit) => listUnit(unit, () => unit));
      for (const title of ["second", "third", "fourth"]) {
        const count = await author.request("write", title, patiently);
        const titles = (await author.request("read", undefined, patiently)) as string[];
        if (oracle.isLossy) return;
        oracle.expect(1, `the count of the author's ${title} book`, count, (first as number) + 1);
        if (!titles.includes(title)) oracle.fail(7, `the author's ${title} book was taken for a repeat`);
        await importUnits(reach, units, true, () => {});
      }
      oracle.count("imports checked");
      await purgeObjects(reach, { type: "author" }, new Census());
      const count = await author.request("write", "fifth", patiently);
      if (!oracle.isLossy) oracle.expect(1, "the count of the purged author", count, 1);
      oracle.count("purges checked");
    };
    const plan = (atMs: number, script: (fleet: Fleet, program: Program) => Promise<void>): void =>
      callers.after(atMs, (fleet, program) =>
        script(fleet, program).catch((caught: unknown) => {
          // The other games judge which calls may fail.
          if (!(caught instanceof HandoverError)) oracle.fail("sdk", `the archive threw ${String(caught)}`);
        }),
      );

    return {
      start(durationMs) {
        for (let count = 0; count < 4; count++) {
          const atMs = dice.between(0, durationMs);
          for (let hops = 0; hops < 8; hops++) plan(atMs + dice.between(0, 100), hop);
          plan(atMs + dice.between(0, 150), checkExport);
        }
        plan(dice.between(0, durationMs), checkImport);
      },
      serve() {
        const scribe = defineActor({
          type: "scribe",
          state: unstamped,
          handlers: { hop: (self, id: string): void => self.join(self.spot("guild", id)) },
          onJoinFailed() {},
        });
        const guild = defineSpot({
          type: "guild",
          members: [scribe],
          state: unstamped,
          handlers: {
            stamp(self) {
              const stamp = { guild: self.id, count: self.state.count + 1 };
              Object.assign(self.state, stamp, { members: [...self.members].map(({ id }) => `scribe/${id}`) });
              for (const member of self.members) Object.assign(member.state, stamp);
            },
          },
        });
        const author = defineActor({
          type: "author",
          state: () => ({ books: 0 }),
          handlers: {
            write(self, title: string): number {
              void self.actor("reader", "0").send("take", title, patiently);
              return ++self.state.books;
            },
            read: (self): Promise<unknown> => self.actor("reader", "0").request("titles"),
          },
        });
        const reader = defineActor({
          type: "reader",
          state: (): string[] => [],
          handlers: { take: (self, title: string) => void self.state.push(title), titles: (self) => self.state },
        });
        return { actors: [scribe, author, reader], spots: [guild] };
      },
    };
  },
};

async function exported({ entry }: Reach, scope: Scope): Promise<StoredUnit[]> {
  const { units } = await exportUnits(entry, scope, (bytes) => StoredUnitFormat.decode(bytes));
  return units.map(({ handle }) => handle);
}

function stampIn(image: Uint8Array): Stamped {
  const state = image.length === 0 ? undefined : statesIn(readImage(image))[0]?.[1];
  return state === undefined ? unstamped() : (plainCodec.decode(state) as Stamped);
}

/** The fleet as a command beside this caller reaches it. */
function reachFrom({ pods, timeline }: Scene, { pod, process }: Program): Reach {
  const sleep = (ms: number): Promise<void> => new Promise((resolve) => timeline.after(ms, resolve, process));
  const callsTo = ({ sidecar, sidecarProcess }: Pod): BackupCalls => {
    const remote = (name: string, call: (request: never) => Promise<unknown>) => (request: never) =>
      new Promise((resolve, reject) => {
        const cancel = timeline.after(45_000, () => reject(new HandoverError("DeadlineExceeded", name)), process);
        const answer = (settle: (value: unknown) => void) => (value: unknown) => {
          cancel();
          timeline.after(1, () => settle(value), process);
        };
        timeline.after(1, () => void call(request).then(answer(resolve), answer(reject)), sidecarProcess);
      });
    const calls = Object.entries(sidecar.admin.backup).map(([name, call]) => [name, remote(name, call)]);
    return Object.fromEntries(calls) as BackupCalls;
  };
  return {
    entry: callsTo(pod),
    async hostOf(incarnation) {
      const host = pods.find(({ sidecar }) => incarnationOf(sidecar) === incarnation);
      if (host?.sidecarProcess.isAlive !== true) throw new HandoverError("SidecarUnavailable", "their host has ended");
      return callsTo(host);
    },
    now: () => timeline.nowMs,
    sleep,
  };
}
