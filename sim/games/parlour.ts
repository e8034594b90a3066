import { z } from "zod";
import { sleep } from "../../common/clock.ts";
import type { Message } from "../../proto/handover/client/v1/client.ts";
import { type ClientSession, interpolate, type Room, SessionError } from "../../sdk/client/index.ts";
import type { LiveView } from "../../sdk/client/room-types.ts";
import { defineActor, defineSpot, type HostOptions, select } from "../../sdk/index.ts";
import { spelled } from "../../sdk/sync/fixtures/worlds.ts";
import { TestTab } from "../../sdk/testing/tab.ts";
import type { Line } from "../clients.ts";
import type { GameKind } from "./game.ts";

const precision = { x: 0.1 };

interface State {
  /** No two states of any room have the same stamp, not even after a crash. */
  stamp: number;
  pieces: Map<number, { x: number; owner: string }>;
  hands: Map<string, { secret: string; lastCall: number }>;
}

interface View extends Pick<State, "stamp"> {
  counts: Map<string, number>;
  near: State["pieces"];
  hand: { secret: string; lastCall: number } | undefined;
}

type Parlour = LiveView<View>;

/** Visitors who each have a view of their room, and who change rooms, reload and go offline. */
export const parlour: GameKind = {
  share: 0.1,
  hasClients: true,
  wantsCrash: true,
  reaches: ["views checked", "views that went back", "views after a reload", "own secrets on the wire"],
  setUp(scene) {
    const { dice, oracle, clients, pods, timeline } = scene;
    const mode = dice.pick(["SpotWide", "PerActor"] as const)!;
    const ticks = dice.chance(0.5);
    const updateMs = dice.pick([0, 0, 150])!;
    const hasHostCrashed = (): boolean => pods.some(({ serves, isHarmed }) => serves && isHarmed);
    const mayGoBack = (): boolean => ticks && hasHostCrashed();
    const fail = (id: string, what: string): void => {
      if (!oracle.isLossy) oracle.fail(4, `visitor/${id} ${what}`);
    };
    let stamps = 0;
    const parents: number[] = [];
    const follows = (stamp: number, earlier: number): boolean =>
      stamp > earlier ? follows(parents[stamp]!, earlier) : stamp === earlier;
    /** By member and stamp. */
    const views = new Map<string, string>();

    const change = (state: State, owner: string): void => {
      const key = dice.integer(0, 6);
      parents[++stamps] = state.stamp;
      state.stamp = stamps;
      if (dice.chance(0.25)) state.pieces.delete(key);
      else if (state.pieces.has(key)) state.pieces.get(key)!.x += dice.between(-4, 4);
      else state.pieces.set(key, { x: dice.between(-5, 5), owner });
    };
    const shared = ({ stamp, hands }: State): Omit<View, "near" | "hand"> => ({
      stamp,
      counts: select(hands, ({ secret }) => secret.length),
    });
    const own = ({ pieces, hands }: State, id: string): Pick<View, "near" | "hand"> => ({
      near: select(pieces, (piece) => (piece.x < 0 || piece.owner === id) && piece),
      hand: hands.get(id),
    });

    const serve = (): HostOptions => {
      const room = defineSpot({
        type: "parlour",
        mode,
        state: (): State => ({ stamp: 0, pieces: new Map(), hands: new Map() }),
        view: (state) => shared(state),
        memberView(state, { id }) {
          views.set(
            `${id} ${state.stamp}`,
            JSON.stringify(spelled({ ...shared(state), ...own(state, id) }, precision)),
          );
          return own(state, id);
        },
        precision,
        updateMs,
        client: { calls: { move: true } },
        handlers: {
          move: (self) => play(self.state, self.caller.id, self.messageId),
        },
        timers: { tick: ({ state }) => change(state, "") },
        onJoined: (self) => ticks && self.timers.set("tick", { everyMs: 100 }),
        onLeave(self, { id }) {
          self.state.hands.delete(id);
          change(self.state, id);
          if (self.members.size === 0) self.timers.clear("tick");
        },
        onRecover() {},
      });
      const play = (state: State, id: string, messageId: string): void => {
        change(state, id);
        state.hands.set(id, { secret: `<${id} holds ${stamps}>`, lastCall: Number(messageId.split("#")[1]) });
      };
      const visitor = defineActor({
        type: "visitor",
        state: () => ({}),
        handlers: {
          enter(self, id: string): void {
            self.join(self.spot("parlour", id), undefined, { orCreate: true, timeoutMs: 120_000 });
          },
        },
        client: { calls: { enter: z.string() }, graceMs: 120_000 },
        onSessionEnd: (self) => self.leave(),
        onRecover() {},
      });
      return {
        actors: [visitor],
        spots: [room],
        authenticate: (id) => ({ actors: [{ type: "visitor", id: String(id) }] }),
      };
    };

    const listen = (id: string, message: Message): void => {
      for (const [, holder] of Buffer.from(message)
        .toString("latin1")
        .matchAll(/<(\d+) holds \d+>/g)) {
        if (holder !== id) oracle.fail(4, `visitor/${id} was sent the hidden hand of visitor/${holder}`);
        oracle.count("own secrets on the wire");
      }
    };

    /** Returns the list for the numbers of the calls that the page makes. */
    const check = (id: string, room: Parlour): number[] => {
      const calls: number[] = [];
      const near = new Map<number, number>();
      const note = ({ x }: { x: number }, key: number): unknown => near.set(key, x);
      room.watch((view) => view.near, { added: note, changed: note, removed: (_, key) => near.delete(key) });
      const smooth = interpolate(room, { fields: ["x"], angles: [], delayMs: 50, teleport: 3 });
      let [stamp, tick] = [0, 0];
      const compare = (view: View): void => {
        oracle.count("views checked");
        if (JSON.stringify(spelled(view, precision)) !== views.get(`${id} ${view.stamp}`))
          oracle.fail(4, `visitor/${id} has a copy that is not its view of state ${view.stamp}`);
        if (near.size !== view.near.size || [...view.near].some(([key, { x }]) => near.get(key) !== x))
          oracle.fail("sdk", `the callbacks of visitor/${id} do not add up to its copy`);
        if (!views.has(`${id} ${smooth().stamp}`) || !Number.isInteger(room.time)) fail(id, "drew what never was");
        if (!follows(view.stamp, stamp)) {
          oracle.count("views that went back");
          if (!mayGoBack() && !oracle.isLossy) oracle.fail(7, `visitor/${id} saw state ${stamp}, which was taken back`);
        }
        if (room.tick < tick && !mayGoBack()) fail(id, `saw tick ${room.tick} after tick ${tick}`);
        [stamp, tick] = [view.stamp, room.tick];
        const lastRun = calls.findLast((call) => call <= room.input);
        if (lastRun !== undefined && view.hand !== undefined && view.hand.lastCall !== lastRun && !mayGoBack())
          fail(id, `was told that call ${lastRun} had run, in a view of call ${view.hand.lastCall}`);
      };
      compare(room.view);
      room.onUpdate(compare);
      return calls;
    };

    const visit = async (id: string, untilMs: number): Promise<void> => {
      const tab = new TestTab();
      const line: Line = { offlineUntilMs: 0, isBinary: true, onMessage: (message) => listen(id, message) };
      const callsOf = new Map<unknown, number[]>();
      const open = async (): Promise<ClientSession> => {
        const opened = await clients.connect("parlour", id, line, { tab });
        opened.onError(({ code }) => code === "OutcomeUnknown" || fail(id, `had a send fail as ${code}`));
        opened.onRewind(() => {});
        opened.onRoom("parlour", (room) => callsOf.set(room, check(id, room as Parlour)));
        return opened;
      };
      /** A join that a crash cuts short is not made again, so the page asks until it is in. */
      const enter = async (session: ClientSession, roomId: string): Promise<Room> => {
        const entered = session.room("parlour", roomId);
        for (let room; ;) {
          if ((room = await Promise.race([entered, sleep(clients.process, 1)]))) return room;
          session.actor("visitor").send("enter", roomId);
          await Promise.race([entered, sleep(clients.process, 5_000)]);
        }
      };
      /** The copy has to come to the state after the page's last call. */
      const catchUp = async (room: Room): Promise<void> => {
        const call = room.send("move", undefined);
        callsOf.get(room)!.push(call);
        let hasLeft = false;
        void room.left.then(() => (hasLeft = true));
        while (room.input < call && !hasLeft) await sleep(clients.process, 50);
      };

      let session: ClientSession | undefined;
      try {
        session = await open();
        let roomId = "1";
        do {
          const room = await enter(session, roomId);
          for (let count = dice.integer(1, 6); count > 0; count--) {
            callsOf.get(room)!.push(room.send("move", undefined));
            await sleep(clients.process, dice.scale(1, 200));
          }
          if (dice.chance(0.2)) clients.cut(line, dice.scale(1, 1_000));
          await catchUp(room);
          if (dice.chance(0.3)) roomId = roomId === "1" ? "2" : "1";
          else if (dice.chance(0.4)) {
            tab.leave();
            session = await open();
            if (session.resumed) oracle.count("views after a reload");
          }
        } while (timeline.nowMs < untilMs);
      } catch (caught) {
        if (!(caught instanceof SessionError)) throw caught;
        if (!mayGoBack()) fail(id, `lost its session as ${caught.code}: ${caught.message}`);
      }
      session?.close();
    };

    return {
      start(durationMs) {
        for (let id = dice.integer(2, 3); id > 0; id--)
          clients.after(dice.between(0, durationMs / 4), () => visit(String(id), durationMs + 500));
      },
      serve,
    };
  },
};
