import * as NodeClusterSocket from "@effect/platform-node/NodeClusterSocket";
import * as NodeRuntime from "@effect/platform-node/NodeRuntime";
import { Effect, Layer, Option } from "effect";
import { Entity, RunnerAddress } from "effect/cluster";
import { PeerActor } from "../../load/peer.ts";
import { expose } from "../../rig/worker.ts";
import { Actor, database, settings, tuning } from "./cluster.ts";

const { name, ports } = settings;

const actors = Actor.toLayer(
  Effect.gen(function* () {
    const actor = new PeerActor((yield* Entity.CurrentAddress).entityId, name);
    return Actor.of({
      open: ({ payload }) => Effect.sync(() => actor.open(payload)),
      record: ({ payload }) => Effect.sync(() => actor.record(payload)),
      audit: () => Effect.sync(() => actor.audit()),
    });
  }),
);

const runnerAddress = Option.some(RunnerAddress.make("127.0.0.1", ports[name]!));
const runner = NodeClusterSocket.layer({ storage: "sql", shardingConfig: { ...tuning, runnerAddress } });

Layer.effectDiscard(Effect.sync(() => expose({}))).pipe(
  Layer.provide(actors),
  Layer.provide(runner),
  Layer.provide(database),
  Layer.launch,
  Effect.withTracerEnabled(false),
  NodeRuntime.runMain,
);
