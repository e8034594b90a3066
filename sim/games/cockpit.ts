import { z } from "zod";
import { sleep } from "../../common/clock.ts";
import { type ClientSession, SessionError } from "../../sdk/client/index.ts";
import { type AnyActor, defineActor, defineEvents, payload } from "../../sdk/index.ts";
import { TestTab } from "../../sdk/testing/tab.ts";
import type { GameKind } from "./game.ts";

const events = defineEvents({ echo: payload<number>() });
/** A pilot's calls are counted through all its pages. `aim` is the call before a shot, if that was latest-wins. */
const shot = z.object({ index: z.number(), aim: z.number().optional() });

/** Pilots who give latest-wins input faster than it can be sent, and reload with calls under way. */
export const cockpit: GameKind = {
  share: 0.06,
  hasClients: true,
  reaches: ["inputs replaced", "reloads resumed", "tabs duplicated", "logins cancelled", "backlogs reported"],
  setUp(scene) {
    const { dice, oracle, clients, pods, timeline, delays } = scene;
    const isRealTime = dice.chance(0.5);
    const mayGoBack = (): boolean => isRealTime && pods.some(({ serves, isHarmed }) => serves && isHarmed);
    const fail = (id: string, what: string): void => {
      if (!oracle.isLossy) oracle.fail(4, `pilot/${id} ${what}`);
    };
    /** What `send` returned, by pilot and index. */
    const numbers = new Map<string, number>();

    const pilot = (): AnyActor => {
      const run = (self: { id: string; state: { last: number } }, index: number): void => {
        if (index <= self.state.last) fail(self.id, `ran call ${index} after call ${self.state.last}`);
        self.state.last = index;
      };
      const definition = defineActor({
        type: "pilot",
        durability: isRealTime ? "real-time" : "confirmed",
        state: () => ({ last: 0, logins: 0 }),
        handlers: {
          steer: (self, index: number) => run(self, index),
          fire(self, { index, aim }: z.infer<typeof shot>) {
            if (aim !== undefined && self.state.last !== aim && !mayGoBack())
              fail(self.id, `fired after call ${self.state.last}, and not after its aim ${aim}`);
            const number = numbers.get(`${self.id}/${index}`);
            if (number !== undefined && !self.messageId.endsWith(`#${number}`))
              fail(self.id, `ran call ${index} under another number than ${number}`);
            run(self, index);
            self.push(events.echo, index);
            return { index, logins: self.state.logins };
          },
        },
        client: { calls: { steer: z.number(), fire: shot }, graceMs: 120_000 },
        onConnect: (self) => self.state.logins++,
        onRecover() {},
      });
      return definition;
    };

    const play = async (id: string, untilMs: number): Promise<void> => {
      let tab = new TestTab();
      let index = 0;
      /** The last push that each tab has heard. One that was duplicated hears on until it is replaced. */
      const heard = new Map<TestTab, number>();
      const open = async (signal?: AbortSignal): Promise<ClientSession> => {
        const own = tab;
        const session = await clients.connect("cockpit", id, undefined, { tab, signal });
        session.onRewind(() => heard.delete(own));
        session.onError(({ code }) => code === "OutcomeUnknown" || fail(id, `had a send fail as ${code}`));
        session.onBacklog((calls) => calls > 0 && oracle.count("backlogs reported"));
        session.on("echo", (echo) => {
          const last = heard.get(own) ?? 0;
          if (Number(echo) <= last) fail(id, `heard push ${Number(echo)} after push ${last}`);
          heard.set(own, Number(echo));
        });
        return session;
      };
      const fly = async (session: ClientSession): Promise<void> => {
        const me = session.actor("pilot");
        for (let frames = dice.integer(1, 4); frames > 0; frames--) {
          const given = Array.from({ length: dice.pick([1, 3, 250])! }, () => me.sendLatest("steer", ++index));
          if (new Set(given).size < given.length) oracle.count("inputs replaced");
          if (dice.chance(0.5)) {
            const aim = index++;
            numbers.set(`${id}/${index}`, me.send("fire", { index, aim }));
          }
          await sleep(clients.process, dice.scale(1, 50));
        }
        if (dice.chance(0.03)) for (let count = 0; count < 450; count++) me.send("steer", ++index);
      };
      const ask = async (session: ClientSession): Promise<number> => {
        const asked = ++index;
        const reply = (await session.actor("pilot").request("fire", { index })) as { index: number; logins: number };
        if (reply.index !== asked) fail(id, `got the reply to call ${reply.index} for call ${asked}`);
        return reply.logins;
      };

      let session: ClientSession | undefined;
      try {
        session = await open();
        do {
          await fly(session);
          const logins = await ask(session);
          await fly(session);
          // The page goes with a request under way, whose reply the next page must not take for its own.
          ask(session).catch(() => {});
          await sleep(clients.process, dice.between(0, 6) * scene.latencyMs());
          const fromMs = timeline.nowMs;
          const isDuplicate = dice.chance(0.2);
          const original = session;
          if (isDuplicate) tab = new TestTab(tab.items);
          else tab.leave();
          if (dice.chance(0.3)) {
            const cancelling = new AbortController();
            const cancelled = open(cancelling.signal).catch(({ code }: SessionError) => code);
            cancelling.abort();
            oracle.expect("sdk", "the end of a cancelled login", await cancelled, "Closed");
            oracle.count("logins cancelled");
          }
          session = await open();
          const loginsNow = await ask(session);
          if (isDuplicate) original.close();
          if (session.resumed === isDuplicate && (isDuplicate || !delays.hasSeen(fromMs, "fault", "crash", "drain")))
            fail(id, isDuplicate ? "was resumed by a duplicated tab" : "logged in afresh after a reload");
          if (loginsNow !== logins + Number(!session.resumed)) fail(id, `has ${loginsNow} logins after ${logins}`);
          if (isDuplicate || session.resumed) oracle.count(isDuplicate ? "tabs duplicated" : "reloads resumed");
          await sleep(clients.process, dice.scale(100, 2_000));
        } while (timeline.nowMs < untilMs);
      } catch (caught) {
        if (!(caught instanceof SessionError)) throw caught;
        if (!mayGoBack()) fail(id, `lost its session as ${caught.code}: ${caught.message}`);
      }
      session?.close();
    };

    return {
      start(durationMs) {
        for (let id = dice.integer(1, 2); id > 0; id--)
          clients.after(dice.between(0, durationMs / 2), () => play(String(id), durationMs));
      },
      serve: () => ({ actors: [pilot()], authenticate: (id) => ({ actors: [{ type: "pilot", id: String(id) }] }) }),
    };
  },
};
