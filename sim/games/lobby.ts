import { sleep } from "../../common/clock.ts";
import type { ClientSession } from "../../sdk/client/index.ts";
import { defineActor, defineEvents, defineSpot, type HostOptions, payload } from "../../sdk/index.ts";
import { actors, type Errand, spots } from "../errand.ts";
import { TracedMember, TracedRoom } from "../parts/rooms.ts";
import { seal, sealed, type Sealed, unseal } from "../parts/seals.ts";
import { Logins, noSession } from "../parts/sessions.ts";
import type { GameKind } from "./game.ts";

const graceMs = 8_000;
const events = defineEvents({ said: payload<Sealed>(), murmured: payload<string>(), greeted: payload<string>() });

/** The lobby of docs/sessions.md, whose guests log out and in again, reload the page, and are thrown out. */
export const lobby: GameKind = {
  share: 0.08,
  hasClients: true,
  reaches: ["guests seated again", "sessions ended as Replaced", "sessions ended as Kicked", "lobbies closed"],
  setUp(scene) {
    const { dice, oracle, clients, delays, memberships, profile, timeline } = scene;
    const mode = dice.pick(["SpotWide", "PerActor"] as const);
    const closesWhenEmpty = profile.parking;
    const guests = actors("guest", dice.integer(1, 3));
    const logins = new Logins(scene, graceMs, ["guest", "lobby"]);
    /** The guests whose latest join has failed, as it may if it meets a pinned type or a long drain. */
    const turnedAway = new Set<string>();

    /** Resolves once the guest has heard its own words in the lobby, or cannot expect to. */
    const chat = async (session: ClientSession, id: string, login: number): Promise<void> => {
      const me = session.actor("guest");
      const watch = delays.watch(`the seating of guest/${id}`, { diesInCrash: true });
      let isHeard = false;
      session.on(events.said.name, (words) => (isHeard = unseal(scene, words) === `${id} ${login}` || isHeard));
      session.on(
        events.murmured.name,
        (by) => by === id && oracle.fail(4, `guest/${id} got a broadcast that excepted it`),
      );
      session.on(events.greeted.name, (whom) => oracle.expect(4, `the greeting of guest/${id}`, whom, id));
      const untilMs = timeline.nowMs + 40_000;
      try {
        for (let waitMs = 20; !isHeard && !turnedAway.has(id) && logins.isExact; waitMs = Math.min(1.5 * waitMs, 300)) {
          if (timeline.nowMs > untilMs) return oracle.fail(4, `guest/${id} has logged in, and is in no room`);
          await me.request("say", seal(`${id} ${login}`));
          await sleep(clients.process, waitMs);
        }
      } finally {
        if (isHeard && !mayLinger()) watch.end();
        else watch.drop();
      }
    };
    /** A closing PerActor room waits out the grace period of a client whose logout it has not heard. */
    const mayLinger = (): boolean =>
      mode === "PerActor" && closesWhenEmpty && (clients.hasLostWords || oracle.mayHaveCrashed);

    const play = async (id: string): Promise<void> => {
      let replaced: Promise<void> | undefined;
      const rounds = dice.integer(2, 4);
      for (let round = 1; round <= rounds; round++) {
        const login = logins.next();
        let session: ClientSession | undefined;
        try {
          session = await clients.connect("lobby", { id, login });
          await Promise.all([chat(session, id, login), replaced]);
          if (round > 1) oracle.count("guests seated again");
          const parting = dice.pick(["log out", "log out", "reload", "kick"]);
          if (parting === "reload" && round < rounds) {
            replaced = session.closed.then((ending) => logins.expectEnd(login, ending, "Replaced"));
            session = undefined;
          } else if (parting === "kick") {
            session.actor("guest").send("swear");
            logins.expectEnd(login, await session.closed, "Kicked");
          }
        } catch (caught) {
          logins.expectEnd(login, caught);
        }
        session?.close();
        if (dice.chance(0.5)) await sleep(clients.process, dice.scale(1, 200));
      }
    };

    return {
      objects: [...guests, { ...spots("lobby", 1)[0]!, id: "main" }],
      start(durationMs) {
        for (const { id } of guests) clients.after(dice.between(0, durationMs / 2), () => play(id));
      },
      serve(program): HostOptions {
        const member = new TracedMember(program, "guest", noSession);
        member.outlastsClosing = () => true;
        const room = new TracedRoom(program, "lobby", () => ({}));
        const hooks = logins.hooks(member);
        const guest = defineActor({
          ...member.options,
          ...member.hooks,
          ...hooks,
          type: "guest",
          handlers: {
            run: (self, errand: Errand) => member.run(self, errand),
            audit: (self) => member.auditMember(self),
            say(self, words: Sealed): void {
              void self.memberOf("lobby")?.send("say", { by: self.id, words });
            },
            swear: (self) => self.session?.kick("language"),
          },
          client: { calls: { say: sealed, swear: true }, graceMs },
          onConnect(self, data) {
            if (!hooks.onConnect(self, data) || self.currentSpot) return;
            turnedAway.delete(self.id);
            member.join(self, self.spot("lobby", "main"), undefined, { orCreate: true });
          },
          onSessionEnd(self, reason) {
            if (hooks.onSessionEnd(self, reason) && reason !== "replaced") member.leave(self);
          },
          onJoinFailed(self, failed) {
            member.hooks.onJoinFailed(self, failed);
            if (failed.error.code !== "AlreadyExists") turnedAway.add(self.id);
          },
        });
        const hall = defineSpot({
          ...room.options,
          type: "lobby",
          mode,
          handlers: {
            run: (self, errand: Errand) => room.run(self, errand),
            audit: (self) => room.auditRoom(self),
            say(self, { by, words }: { by: string; words: Sealed }) {
              self.broadcast(events.murmured, by, { except: { type: "guest", id: by } });
              self.broadcast(events.said, words);
            },
          },
          onJoined(self, joiner) {
            room.hooks.onJoined(self, joiner);
            joiner.push(events.greeted, joiner.id);
          },
          onLeave(self, leaver, reason) {
            if (!room.hooks.onLeave(self, leaver, reason) || !closesWhenEmpty || self.members.size > 0) return;
            oracle.count("lobbies closed");
            memberships.onClosing(self);
            if (mayLinger()) delays.explain({ kind: "fault" }, graceMs + 30_000);
            self.destroy();
          },
        });
        return {
          actors: [guest],
          spots: [hall],
          events,
          authenticate(user) {
            const { id, login } = user as { id: string; login: number };
            return { actors: [{ type: "guest", id }], data: login };
          },
        };
      },
    };
  },
};
