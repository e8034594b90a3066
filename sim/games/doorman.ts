import { z } from "zod";
import { sleep } from "../../common/clock.ts";
import { type ClientSession, SessionError } from "../../sdk/client/index.ts";
import { defineActor, defineEvents, latest, payload, refuse } from "../../sdk/index.ts";
import { type Line, peer } from "../clients.ts";
import { actors, type Errand } from "../errand.ts";
import { onPurpose } from "../logs.ts";
import { Logins, noSession } from "../parts/sessions.ts";
import { Traced } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

const graceMs = 1_200;
const backlogBytes = 2_000;
const events = defineEvents({ letter: payload<string>(), score: latest<[round: number, padding: string]>() });
const count = z.number().int();

interface Visit {
  readonly session: ClientSession;
  readonly id: string;
  readonly login: number;
  readonly line: Line;
}

/** Sessions with strict terms: no second login, a short grace period and a small backlog. Each client tries one of them. */
export const doorman: GameKind = {
  share: 0.06,
  hasClients: true,
  reaches: [
    ...["AlreadyConnected", "LoginRefused", "SessionLost", "Destroyed"].map((code) => `sessions ended as ${code}`),
    ...["expired", "lost", "left"].map((reason) => `onSessionEnd ${reason}`),
    ...["LoginRefused", "LoginFailed"].map((code) => `onConnect ended a session as ${code}`),
    "latest pushes skipped",
    "bad calls of clients",
  ],
  setUp(scene) {
    const { dice, oracle, clients, delays, timeline, profile, memberships } = scene;
    const regulars = actors("regular", dice.integer(1, 3));
    const logins = new Logins(scene, graceMs, ["regular"]);
    const pause = (waitMs: number): Promise<void> => sleep(clients.process, waitMs);

    const logInTwice = async ({ id, session }: Visit): Promise<void> => {
      const fromMs = timeline.nowMs;
      const isSteady = session.connections === 1;
      const login = logins.next();
      const second = await clients.connect("doorman", { id, login }).catch((error: SessionError) => error);
      if (second instanceof SessionError) return logins.expectEnd(login, second, "AlreadyConnected");
      second.close();
      // A client that is in its grace period keeps nobody out.
      if (!delays.hasSeen(fromMs, "fault", "crash") && isSteady && logins.isExact)
        oracle.fail(4, `regular/${id} took a second login`);
    };
    const stayAway = async ({ session, line, login }: Visit): Promise<void> => {
      const fromMs = timeline.nowMs;
      const isCalm = !profile.faults;
      const statuses: string[] = [];
      session.onStatus((status) => statuses.push(status));
      clients.cut(line, 2.5 * graceMs);
      await pause(100);
      const answer = await session
        .actor("regular")
        .request("flood", 0)
        .catch((error: unknown) => error);
      if (answer instanceof SessionError) {
        logins.expectEnd(login, answer, "SessionLost");
        oracle.expect(4, "what a lost session shows", [statuses.at(-1), session.unanswered], ["closed", 0]);
      } else if (isCalm && !delays.hasSeen(fromMs, "drain", "turn"))
        oracle.fail(4, "a session outlasted its grace period");
    };
    const fallBehind = async ({ session, login }: Visit): Promise<void> => {
      session.actor("regular").send("flood", 2 * backlogBytes);
      logins.expectEnd(login, await session.closed, "SessionLost");
    };
    /** The scores add up to more than the backlog holds, and must not count toward it. */
    const skipScores = async ({ session, line, id }: Visit): Promise<void> => {
      const rounds: number[] = [];
      session.on("score", (score) => rounds.push((score as [number])[0]));
      const counting = session.actor("regular").request("tally", 20);
      if (dice.chance(0.7)) clients.process.after(dice.between(1, 4) * scene.latencyMs(), () => clients.cut(line, 100));
      await counting;
      if (rounds.length < 20) oracle.count("latest pushes skipped");
      // A real-time Actor's checkpoint has the reply, and not the pushes.
      const mayLackLast = !scene.isConfirmed("regular") && oracle.wasStruck(`regular/${id}`);
      if ((rounds.at(-1) !== 20 && !mayLackLast) || rounds.some((round, index) => round <= (rounds[index - 1] ?? 0)))
        oracle.fail(4, `regular/${id} got the scores ${rounds.join()}`);
    };
    const callBadly = async ({ session, login }: Visit): Promise<void> => {
      const me = session.actor("regular");
      const codes: string[] = [];
      session.onError(({ code }) => codes.push(code));
      me.send("flood", "not a number");
      me.send("audit");
      me.send("trip");
      await me.request("flood", 0);
      oracle.count("bad calls of clients");
      oracle.expect(4, `the errors of login ${login}`, codes, ["InvalidArgument", "UnknownHandler", "HandlerFailed"]);
    };
    const resign = async ({ session, login }: Visit): Promise<void> => {
      const fromMs = timeline.nowMs;
      session.actor("regular").send("resign");
      const ending = await session.closed;
      // A client that is away, or whose gateway misses the last word, hears only that the session is lost.
      const mayMiss = ending.code === "SessionLost" && delays.hasSeen(fromMs, "fault", "crash", "drain");
      if (!mayMiss) logins.expectEnd(login, ending, "Destroyed");
    };
    const trials = [logInTwice, stayAway, fallBehind, skipScores, callBadly, ...(profile.parking ? [resign] : [])];

    /** The outcast's `onConnect` refuses or throws, and its handler fails the run. */
    const sneakIn = async (): Promise<void> => {
      const session = await clients
        .connect("doorman", { id: onPurpose, login: dice.integer(0, 3) })
        .catch(() => undefined);
      const answer = await session
        ?.actor("outcast")
        .request("enter")
        .catch(({ code }: SessionError) => code);
      if (answer === "LoginRefused" || answer === "LoginFailed") oracle.count(`onConnect ended a session as ${answer}`);
      session?.close();
    };

    const play = async (id: string): Promise<void> => {
      const login = logins.next();
      const line = { offlineUntilMs: 0 };
      if (dice.chance(0.2)) {
        const refused = await clients.connect("doorman", { id: "", login }).catch((error: unknown) => error);
        logins.expectEnd(login, refused, "LoginRefused");
      }
      if (dice.chance(0.2)) await sneakIn();
      let session: ClientSession | undefined;
      try {
        session = await clients.connect("doorman", { id, login }, line);
        oracle.expect(4, `the Actors of login ${login}`, session.actors, [{ type: "regular", id }]);
        await session.actor("regular").request("flood", 0);
        await dice.pick(trials)!({ session, id, login, line });
      } catch (caught) {
        logins.expectEnd(login, caught);
      }
      session?.close();
      if (session !== undefined) oracle.expect(4, "the status after close()", session.status, "closed");
    };

    return {
      objects: regulars,
      start(durationMs) {
        for (const { id } of regulars) clients.after(dice.between(0, durationMs / 2), () => play(id));
      },
      serve(program) {
        const traced = new Traced(program, "regular", noSession);
        const regular = defineActor({
          ...traced.options,
          ...logins.hooks(traced),
          type: "regular",
          handlers: {
            run: (self, errand: Errand) => traced.run(self, errand),
            audit: (self) => traced.audit(self, self.session && "has a session whose client has gone"),
            flood(self, bytes: number) {
              for (; bytes > 0; bytes -= 500) self.push(events.letter, "x".repeat(500));
            },
            tally(self, rounds: number) {
              for (let round = 1; round <= rounds; round++) self.push(events.score, [round, "x".repeat(200)]);
            },
            trip() {
              throw new Error(onPurpose);
            },
            resign(self) {
              if (traced.turn(self)) memberships.onClosing(self);
              self.destroy();
            },
          },
          client: {
            calls: { flood: count, tally: count, trip: true, resign: true },
            graceMs,
            backlogBytes,
            secondLogin: "refuse",
          },
        });
        const turnAway = (isRefusal: boolean): never => {
          if (isRefusal) refuse("banned");
          throw new Error(onPurpose);
        };
        const outcast = defineActor({
          type: "outcast",
          state: () => ({}),
          client: { calls: { enter: true } },
          handlers: { enter: () => oracle.fail(9, "a call ran although onConnect had not let its client in") },
          onConnect: (_self, way) =>
            Number(way) < 2 ? turnAway(way === 0) : sleep(program.process, 30).then(() => turnAway(way === 2)),
          onRecover() {},
        });
        return {
          actors: [regular, outcast],
          authenticate(user, { address, headers, fleet }) {
            const { id, login } = user as { id: string; login: number };
            oracle.expect("sdk", "the client that authenticate sees", { address, headers }, peer);
            if (id === "") refuse("give a name");
            return { actors: [fleet.actor(id === onPurpose ? "outcast" : "regular", id)], data: login };
          },
        };
      },
    };
  },
};
