import { z } from "zod";
import { sleep } from "../../common/clock.ts";
import { type ClientSession, type RoomList, SessionError } from "../../sdk/client/index.ts";
import { type Admission, defineActor, defineSpot, type Fleet, type HandoverError, refuse } from "../../sdk/index.ts";
import type { Scene } from "../scene.ts";
import type { GameKind } from "./game.ts";

const sports = ["tennis", "squash"] as const;
/** A wish's number is in both its `args` and its `request`, so that a room knows the join that it was made for. */
const wishNumber = z.number().optional();
const settings = z.object({ sport: z.enum(sports), level: z.number(), isPrivate: z.boolean().optional(), wishNumber });
/** A matched Actor says what it has asked for, so that the room can tell whether it should have been sent there. */
const ticket = z.object({
  sport: z.string().optional(),
  level: z.number().optional(),
  isRude: z.boolean(),
  wishNumber,
});
const seatsFor = { tennis: 2, squash: 3 };

interface Wish {
  readonly where: { readonly sport: (typeof sports)[number]; readonly level: { min: number; max: number } };
  readonly orderBy: "level" | "-level" | "members" | undefined;
  readonly args: z.infer<typeof settings>;
  readonly request: z.infer<typeof ticket>;
}

const firstTen = { orderBy: "-members", limit: 10 } as const;

// oxlint-disable-next-line typescript/explicit-function-return-type -- The clients' types come from what it infers.
function courtTypes({ dice, oracle }: Scene) {
  const durability = dice.pick(["confirmed", "real-time"] as const)!;
  const keepsSeats = dice.chance(0.2);
  const madeFor = new Map<string, number | undefined>();
  let wishes = 0;
  const fail = (id: string, what: string): void => {
    if (!oracle.isLossy) oracle.fail("sdk", `court/${id} ${what}`);
  };
  const court = defineSpot({
    type: "court",
    mode: dice.pick(["SpotWide", "PerActor"] as const)!,
    durability,
    state: () => ({ sport: "tennis" as (typeof sports)[number], level: 0, isPrivate: false, hasBegun: false }),
    listing: ({ sport, level }) => ({ sport, level }),
    maxMembers: ({ sport }) => seatsFor[sport],
    locked: (state) => state.hasBegun,
    hidden: (state) => state.isPrivate,
    closeWhenEmpty: dice.chance(0.5) || { afterMs: dice.scale(1, 300) },
    client: { list: true, join: ticket, create: settings, keepsSeats },
    handlers: {
      change: (self, changes: object) => void Object.assign(self.state, changes),
      describe: (self) => ({ ...self.state, members: Array.from(self.members, ({ type, id }) => ({ type, id })) }),
    },
    onCreate(self, { wishNumber, ...args }) {
      madeFor.set(self.id, wishNumber);
      Object.assign(self.state, args);
    },
    onJoin({ id, state }, _candidate, { sport, level = 0, isRude, wishNumber }) {
      const isHidden = state.isPrivate && madeFor.get(id) !== wishNumber;
      const suits = sport === state.sport && Math.abs(level - state.level) <= 1;
      if (sport !== undefined && (!suits || state.hasBegun || isHidden))
        fail(id, `is ${JSON.stringify(state)}, and was matched with ${sport} at level ${level}`);
      if (isRude) refuse("rude");
    },
    onJoined({ id, state, members }) {
      if (members.size > seatsFor[state.sport]) fail(id, `has ${members.size} members`);
      if (members.size === seatsFor[state.sport]) oracle.count("courts filled");
    },
    onRecover() {},
  });
  const wish = (): Wish => {
    const [sport, level, wishNumber] = [dice.pick(sports)!, dice.integer(0, 2), ++wishes];
    return {
      where: { sport, level: { min: level - 1, max: level + 1 } },
      orderBy: dice.pick([undefined, undefined, "level", "-level", "members"] as const),
      args: { sport, level, wishNumber },
      request: { sport, level, isRude: dice.chance(0.1), wishNumber },
    };
  };
  const athlete = defineActor({
    type: "athlete",
    durability,
    state: () => ({ isLooking: false }),
    client: { graceMs: 120_000 },
    handlers: {
      play(self): void {
        if (self.state.isLooking) return;
        if (self.currentSpot && dice.chance(0.5)) return self.leave();
        self.state.isLooking = true;
        self.joinOrCreate(court, { ...wish(), timeoutMs: 60_000 });
      },
      describe: (self) => ({ ...self.state, court: self.currentSpot?.id }),
    },
    onJoined: (self) => (self.state.isLooking = false),
    onJoinFailed(self, { error }) {
      self.state.isLooking = false;
      if (error.code !== "Refused" && self.id.startsWith("bot") && !oracle.isLossy)
        oracle.fail("sdk", `the match of athlete/${self.id} failed as ${error.code}: ${error.message}`);
    },
    // A join that lands just before a crash runs no hook.
    onRecover: (self) => (self.state.isLooking = false),
  });
  const authenticate = (id: unknown): Admission => ({ actors: [{ type: "athlete", id: String(id) }] });
  return { court, athlete, wish, durability, game: { actors: [athlete], spots: [court], authenticate } };
}

type Types = ReturnType<typeof courtTypes>;
type Session = ClientSession<Types["game"]>;

/** Bots and clients who look for courts, while those lock, hide, change their level and close. */
export const courts: GameKind = {
  share: 0.1,
  hasClients: true,
  reaches: [
    "courts filled",
    "courts matched",
    "courts joined by id",
    "court joins failed as Refused",
    "court joins failed as SpotLocked",
    "court joins failed as SpotFull",
    "lists of courts checked",
    "watched lists checked",
  ],
  setUp(scene) {
    const { dice, oracle, clients, callers, delays, timeline } = scene;
    const { court, athlete, wish, durability, game } = courtTypes(scene);
    const bots = Array.from({ length: dice.integer(2, 8) }, (_, index) => `bot${index}`);
    const madeIds: string[] = [];
    let watcher: { session: Session; list: RoomList<Types["court"]> } | undefined;
    // A crashed Actor's promise holds a seat, and others wait for the room that it was making.
    const timed = <Value>(what: string, promise: Promise<Value>): Promise<Value> =>
      delays.time(what, promise, { mayWait: () => oracle.mayHaveCrashed || scene.profile.tightLimits });

    const join = async (session: Session, list: RoomList<Types["court"]>, id: string): Promise<void> => {
      const request = { isRude: dice.chance(0.1) };
      const known = dice.pick([...madeIds, ...list.rooms.map((room) => room.id)]);
      const how = dice.pick(["match", "match", "match", "create", known === undefined ? "match" : "join"]);
      const joining =
        how === "match"
          ? session.joinOrCreate("court", wish())
          : how === "join"
            ? session.join("court", known!, { request })
            : session.create("court", { request, args: { ...wish().args, isPrivate: dice.chance(0.5) } });
      try {
        const room = await timed(`the ${how} of athlete/${id}`, joining);
        if (how === "join") oracle.expect("sdk", `the court that athlete/${id} joined`, room.id, known);
        if (how === "create") madeIds.push(room.id);
        else oracle.count(how === "match" ? "courts matched" : "courts joined by id");
      } catch (caught) {
        const ordinary = how === "join" ? ["Refused", "SpotFull", "SpotLocked", "NotFound"] : ["Refused"];
        // A new room can be found, and filled or locked, before its maker is in.
        if (how === "create") ordinary.push("SpotFull", "SpotLocked");
        if (!(caught instanceof SessionError) || !ordinary.includes(caught.code)) throw caught;
        oracle.count(`court joins failed as ${caught.code}`);
      }
    };

    const play = async (id: string, untilMs: number): Promise<void> => {
      let session: Session | undefined;
      try {
        session = await clients.connect<Types["game"]>("courts", id, { offlineUntilMs: 0, isBinary: true });
        session.onRewind(() => {});
        // After a crash a real-time Actor may repeat a failure, whose request has already been settled.
        session.onError(
          ({ code }) => oracle.mayHaveCrashed || oracle.isLossy || oracle.fail(4, `a join failed twice, as ${code}`),
        );
        const list = await timed(`the first list of athlete/${id}`, session.watchRooms("court", firstTen));
        list.onUpdate((rooms) => rooms.length > firstTen.limit && oracle.fail("sdk", "a list is past its limit"));
        for (let round = 0; round < 8 && (round < 2 || timeline.nowMs < untilMs); round++) {
          await join(session, list, id);
          await sleep(clients.process, dice.scale(1, 200));
          if (dice.chance(0.6)) await timed(`the leave of athlete/${id}`, session.leave({ actor: "athlete" }));
        }
        if (watcher === undefined) return void (watcher = { session, list });
        list.close();
      } catch (caught) {
        if (!(caught instanceof SessionError)) throw caught;
        const mayBeLost = caught.code === "SessionLost" && durability === "real-time" && oracle.mayHaveCrashed;
        if (!mayBeLost && !oracle.isLossy) oracle.fail(4, `athlete/${id} failed as ${caught.code}: ${caught.message}`);
      }
      session?.close();
    };

    const meddle = async (fleet: Fleet): Promise<void> => {
      const room = dice.pick(
        await fleet.listRooms(court, { where: { members: { min: 1, max: 2 } }, limit: 3, timeoutMs: 60_000 }),
      );
      const changes = dice.pick([{ hasBegun: !room?.locked }, { isPrivate: true }, { level: dice.integer(0, 2) }])!;
      if (room === undefined) return;
      // The index is told of the change a moment after the room knows of it, and of a real-time room's much later.
      const playing = bots.map((id) => fleet.actor(athlete, id).request("play"));
      await Promise.all([fleet.spot(court, room.id).request("change", changes), ...playing]);
    };

    const audit = async (fleet: Fleet): Promise<string | undefined> => {
      const expected = [];
      for (const { id } of (await fleet.list(court)).objects) {
        const { sport, level, isPrivate, hasBegun, members } = await fleet.spot(court, id).request("describe");
        if (members.length === 0) return `court/${id} is empty, and has not closed`;
        const maxMembers = seatsFor[sport];
        if (!isPrivate) expected.push({ id, members: members.length, maxMembers, locked: hasBegun, sport, level });
      }
      for (const id of bots)
        if ((await fleet.actor(athlete, id).request("describe")).isLooking) return `athlete/${id} is still looking`;
      const listed = await fleet.listRooms(court, { orderBy: "id" });
      const [got, wanted] = [listed, expected].map((rooms) => JSON.stringify(rooms));
      if (got !== wanted) return `the courts are listed as ${got}, and are ${wanted}`;
      if (listed.some(({ members, maxMembers }) => members > maxMembers!)) return "a court is overfilled";
      if (listed.length > 0) oracle.count("lists of courts checked");
      if (watcher?.session.status !== "connected") return undefined;
      const [seen, top] = [watcher.list.rooms, await fleet.listRooms(court, firstTen)].map((rooms) =>
        JSON.stringify(rooms),
      );
      if (seen !== top) return `a client's list is ${seen}, and should be ${top}`;
      oracle.count("watched lists checked");
      return undefined;
    };

    return {
      serve: () => game,
      start(durationMs) {
        const rushAtMs = dice.between(0, durationMs);
        const ignore = (): void => {};
        for (const id of bots)
          for (const atMs of [rushAtMs, dice.between(0, durationMs), dice.between(0, durationMs)])
            callers.after(atMs, (fleet) => fleet.actor(athlete, id).request("play").catch(ignore));
        for (let count = dice.integer(0, 6); count > 0; count--)
          callers.after(dice.between(0, durationMs), (fleet) => meddle(fleet).catch(ignore));
        for (let id = dice.integer(1, 3); id > 0; id--)
          clients.after(dice.between(0, durationMs / 2), () => play(`client${id}`, durationMs));
      },
      audit: async (fleet) =>
        oracle.isLossy ? undefined : audit(fleet).catch(({ message }: HandoverError) => message),
    };
  },
};
