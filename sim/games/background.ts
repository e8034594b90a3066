import { sleep } from "../../common/clock.ts";
import { defineActor, type Outcome, type Self } from "../../sdk/index.ts";
import { actors, type Errand, keyOf } from "../errand.ts";
import { onPurpose } from "../logs.ts";
import { Traced, type TracedState, type TracedTimers } from "../parts/traced.ts";
import { drift } from "../timeline.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

interface Job {
  readonly number: number;
  readonly ending: "succeeds" | "throws" | "overruns";
  readonly beganAtMs: number;
  readonly timeoutMs: number;
}

/** What a porter builds on each host. */
interface Tools {
  readonly program: Program;
  readonly owner: string;
  isReleased: boolean;
}

type Porter = Self<TracedState & { job: Job | undefined }, Tools, TracedTimers>;

/** Work outside the turn, whose outcome has to follow its object, and `local`, which must not. */
export const background: GameKind = {
  share: 0.1,
  reaches: ["jobs that succeeded", "jobs that threw", "jobs that timed out", "outcomes on another host"],
  setUp({ dice, oracle, timeline, delays }) {
    const workplaces: Program[] = [];
    return {
      objects: actors("porter", dice.integer(1, 2)),
      serve(program) {
        const traced = new Traced(program, "porter", () => ({ job: undefined as Job | undefined }));
        const begin = (self: Porter): void => {
          const { local, state } = self;
          if (local.program !== program || local.owner !== self.id || local.isReleased || local !== self.local)
            oracle.fail("sdk", `${keyOf(self)} has the \`local\` of another object or host`);
          if (state.job !== undefined) return;
          const ending = dice.pick<Job["ending"]>(["succeeds", "succeeds", "throws", "overruns"]);
          const timeoutMs = ending === "overruns" ? 100 : 2_000;
          const number = workplaces.push(program) - 1;
          const workMs = ending === "overruns" ? 400 : dice.scale(1, 300);
          state.job = { number, ending, beganAtMs: timeline.nowMs, timeoutMs };
          const work = async (): Promise<number> => {
            await sleep(program.process, workMs);
            if (ending === "throws") throw new Error(`${onPurpose} ${number}`);
            return number;
          };
          self.background(porter, "done", work, { timeoutMs });
        };
        const done = (self: Porter, outcome: Outcome<number>): void => {
          const { job } = self.state;
          const fail = (what: string): void => oracle.fail("sdk", `the background work of ${keyOf(self)} ${what}`);
          self.state.job = undefined;
          if (!traced.turn(self) || oracle.isLossy) return;
          if (job === undefined) return fail("had two outcomes");
          const { number, ending, beganAtMs, timeoutMs } = job;
          if (outcome.ok || outcome.error.includes(onPurpose)) {
            oracle.count(outcome.ok ? "jobs that succeeded" : "jobs that threw");
            if (workplaces[number] !== program) oracle.count("outcomes on another host");
            const expected = ending === "throws" ? `${onPurpose} ${number}` : number;
            if ((outcome.ok ? outcome.value : outcome.error) !== expected) fail("had the outcome of other work");
            return;
          }
          oracle.count("jobs that timed out");
          if (timeline.nowMs - beganAtMs < timeoutMs * (1 - drift)) fail("was given up early");
          if (ending !== "overruns" && !delays.hasSeen(beganAtMs, "fault", "crash", "turn")) fail("lost its outcome");
        };
        const porter = defineActor({
          ...traced.options,
          type: "porter",
          local: ({ id, state }): Tools => ({ program, owner: state.turn >= 0 ? id : "", isReleased: false }),
          handlers: {
            run: (self, errand: Errand): unknown => traced.run(self, errand, () => begin(self)),
            audit: (self): unknown => traced.audit(self, self.state.job && "waits for an outcome"),
            done,
          },
          onClose(self, reason) {
            self.local.isReleased = true;
            traced.options.onClose(self, reason);
          },
        });
        return { actors: [porter] };
      },
    };
  },
};
