import * as NodeClusterSocket from "@effect/platform-node/NodeClusterSocket";
import { type Effect, Layer, ManagedRuntime, Option, References } from "effect";
import { awaitSpread, peerCaller, type PeerReach } from "../../load/peer.ts";
import { expose } from "../../rig/worker.ts";
import { Actor, database, settings, tuning } from "./cluster.ts";

const shardingConfig = { ...tuning, runnerAddress: Option.none() };
const runtime = ManagedRuntime.make(
  NodeClusterSocket.layer({ clientOnly: true, storage: "sql", shardingConfig }).pipe(
    Layer.provide(database),
    Layer.provideMerge(Layer.succeed(References.TracerEnabled, false)),
  ),
);
const clientFor = await runtime.runPromise(Actor.client);

const reach: PeerReach = (id) => {
  const client = clientFor(id);
  return (handler, payload) =>
    runtime.runPromise((client[handler] as (payload: unknown) => Effect.Effect<unknown, unknown>)(payload));
};

await awaitSpread(reach, settings.hosts);
expose(peerCaller(reach));
