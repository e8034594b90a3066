import { PgClient } from "@effect/sql-pg";
import { Schema } from "effect";
import { Entity } from "effect/cluster";
import { Rpc } from "effect/rpc";
import type { PeerSettings } from "../../load/peer.ts";
import { given } from "../../rig/worker.ts";

export const settings = given<PeerSettings>();

/** No message is persisted, which is the fastest mode. */
export const Actor = Entity.make("Actor", [
  Rpc.make("open", { payload: { stateBytes: Schema.Number }, success: Schema.Boolean }),
  Rpc.make("record", {
    payload: { from: Schema.String, number: Schema.Number, text: Schema.String },
    success: Schema.Tuple([Schema.Number, Schema.String, Schema.String, Schema.Number, Schema.Number]),
  }),
  Rpc.make("audit", { payload: {}, success: Schema.String }),
]);

/**
 * Polling 5 to 50 times as often as by default, so that a stopped runner's shards are taken over quickly. The lock refresh
 * keeps its default: it is also a timeout, and a busy runner that misses it drops all its shards.
 */
export const tuning = {
  refreshAssignmentsInterval: 100,
  sendRetryInterval: 20,
  entityMessagePollInterval: 200,
  maxResidentEntities: "unbounded",
} as const;

export const database = PgClient.layer({
  host: "127.0.0.1",
  port: settings.postgresPort,
  username: "postgres",
  database: "postgres",
});
