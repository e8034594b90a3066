import { HandoverError } from "../../common/error.ts";
import type { Wire } from "../../common/wire.ts";
import { relayCall, relayControl } from "../../gateway/api/relayed.ts";
import type { Control, SidecarBatch } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { startApp } from "../../sdk/app.ts";
import type { HostHandle } from "../../sdk/host-handle.ts";
import { defineActor } from "../../sdk/index.ts";
import { type Post, Relay } from "../../sdk/remote/relay.ts";
import { callsRoute } from "../../sdk/remote/routes.ts";
import { Cable } from "../network.ts";
import type { Scene } from "../scene.ts";
import { Process } from "../timeline.ts";
import { brief } from "../world.ts";
import type { GameKind } from "./game.ts";

const tills = ["0", "1"];
/** Longer than a sender waits before it has its receivers forget it. */
const strayMs = 8_000;

interface Order {
  readonly number: number;
  readonly backend: Process;
  readonly till: string;
  readonly isSend: boolean;
  outcome?: "resolved" | "unknown" | "refused";
}

/** Promises 2 and 7 for `connect({ url, token })`: each HTTP request goes to any caller's pod, and some break. */
export const backends: GameKind = {
  share: 0.15,
  reaches: ["orders through the HTTP API", "HTTP requests that broke", "HTTP requests that came late"],
  setUp(scene) {
    const { dice, oracle, timeline } = scene;
    const orders: Order[] = [];
    let strays = 0;

    function runBackend(backend: Process, durationMs: number): void {
      const post = postFrom(scene, backend, (change) => (strays += change));
      const write = (fields: object, message: string): void =>
        scene.trace(() => `${backend.name} logs: ${message} ${brief(fields)}`);
      const log = { debug: write, info: write, warn: write, error: write };
      const connect = (incoming: Wire<SidecarBatch>): Relay => new Relay(post, backend, incoming);
      const { host: fleet } = startApp({}, { connect, clock: backend, random: dice.random, log });
      const place = (till: string): void => {
        const order: Order = { number: orders.length, backend, till, isSend: dice.chance(0.5) };
        const options = { timeoutMs: dice.chance(0.1) ? Math.ceil(dice.scale(1, 300)) : 60_000 };
        orders.push(order);
        fleet
          .actor("till", till)
          [order.isSend ? "send" : "request"]("ring", order.number, options)
          .then(
            () => (order.outcome = "resolved"),
            ({ mayHaveRun }: HandoverError) => (order.outcome = mayHaveRun ? "unknown" : "refused"),
          );
      };
      for (const till of tills)
        void fleet
          .actor("till", till)
          .getOrCreate()
          .catch(() => {});
      for (let count = dice.integer(5, 30); count > 0; count--)
        backend.after(dice.between(0, durationMs), () => {
          const till = dice.pick(tills)!;
          for (let burst = dice.pick([1, 1, 4]); burst > 0; burst--) place(till);
        });
      if (dice.chance(0.5)) backend.after(durationMs + 10, () => void fleet.close());
    }

    function amissIn(till: string, rung: readonly number[]): string | undefined {
      if (new Set(rung).size < rung.length) return `till/${till} ran an order twice: ${rung.join()}`;
      const last = new Map<Process, number>();
      for (const number of rung) {
        const { backend, outcome } = orders[number]!;
        if (outcome === "refused") return `order ${number} ran, and its caller was told that it had not`;
        if (outcome !== "resolved") continue;
        if (number < (last.get(backend) ?? 0)) return `order ${number} was passed at till/${till}: ${rung.join()}`;
        last.set(backend, number);
        oracle.count("orders through the HTTP API");
      }
      const lost = orders.find(
        (each) => each.till === till && each.outcome === "resolved" && !rung.includes(each.number),
      );
      return lost && `order ${lost.number} resolved, and till/${till} does not have it`;
    }

    return {
      serve: () => ({
        actors: [
          defineActor({
            type: "till",
            state: () => ({ rung: [] as number[] }),
            handlers: { ring: (self, number: number) => self.state.rung.push(number), read: (self) => self.state.rung },
          }),
        ],
      }),
      start(durationMs) {
        for (let count = dice.integer(1, 2); count > 0; count--)
          runBackend(new Process(`backend-${count}`, timeline, 0, 1), durationMs);
      },
      async audit(fleet) {
        const open = orders.find(({ outcome }) => outcome === undefined);
        if (open !== undefined) return `order ${open.number} has no outcome`;
        if (strays > 0) return "an HTTP request is still on its way";
        if (oracle.isLossy) return undefined;
        for (const till of tills) {
          const ref = fleet.actor("till", till);
          const read = ref.getOrCreate().then(() => ref.request("read") as Promise<number[]>);
          const amiss = await read.then(
            (rung) => amissIn(till, rung),
            ({ message }: HandoverError) => message,
          );
          if (amiss !== undefined) return amiss;
        }
        return undefined;
      },
    };
  },
};

/** Each request is a connection of its own. `onStray` counts those that reach a gateway after their caller gave up. */
function postFrom(scene: Scene, backend: Process, onStray: (change: number) => void): Post {
  const { dice, oracle, pods, profile, timeline } = scene;
  return (route, questions, listener) => {
    const { program } = dice.pick(pods.filter(({ serves, isGone }) => !serves && !isGone)) ?? {};
    const failSoon = (code: "SidecarUnavailable" | "OutcomeUnknown"): (() => void) =>
      backend.after(scene.latencyMs(), () => listener.ended(new HandoverError(code, "the connection failed")));
    if (program?.process.isAlive !== true || (profile.faults && dice.chance(0.05)))
      return failSoon("SidecarUnavailable");
    scene.trace(() => `${backend.name} → ${program.process.name}: ${brief(questions)}`);
    const { uplink } = program.app.host as unknown as HostHandle;
    const hangUp = new AbortController();
    const relay = (question: unknown): Promise<unknown> =>
      route.path === callsRoute.path
        ? relayCall(uplink, question as Call, hangUp.signal)
        : relayControl(uplink, question as Control);

    if (profile.faults && dice.chance(0.02)) {
      const lateMs = dice.chance(0.5) ? strayMs : dice.scale(1, 500);
      oracle.count("HTTP requests that came late");
      onStray(1);
      timeline.after(lateMs, () => void questions.map(relay), program.process);
      timeline.after(lateMs + 100, () => onStray(-1));
      return failSoon("OutcomeUnknown");
    }

    let left = questions.length;
    const incoming: Wire<Parameters<typeof listener.answered>[0]> = {
      send(answer) {
        left--;
        listener.answered(answer);
      },
      close(reason) {
        if (left > 0) oracle.count("HTTP requests that broke");
        listener.ended(reason === "answered" ? undefined : new HandoverError("OutcomeUnknown", reason));
      },
    };
    const accept = (caller: Wire<unknown>): Wire<typeof questions> => ({
      send: (all) =>
        void Promise.all(all.map(async (each) => caller.send(await relay(each)))).then(() => caller.close("answered")),
      close: () => hangUp.abort(),
    });
    const path = { delayMs: () => scene.latencyMs(), blockedUntilMs: () => 0 };
    const cable = new Cable(timeline, path, backend, program.process, incoming, accept, () => {});
    let isCancelled = false;
    cable.wire.send(questions);
    if (profile.faults && dice.chance(0.08))
      timeline.after(dice.scale(0.1, 100), () => isCancelled || cable.isBroken || cable.reset(dice));
    return () => {
      isCancelled = true;
      cable.wire.close("cancelled");
    };
  };
}
