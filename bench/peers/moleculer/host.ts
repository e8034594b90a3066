import type { Context } from "moleculer";
import type { LedgerMessage, Setup } from "../../../ledger/objects.ts";
import { PeerActor } from "../../load/peer.ts";
import { expose } from "../../rig/worker.ts";
import { broker, settings } from "./broker.ts";

type Call<Payload> = Context<{ id: string; payload: Payload }>;

const actors = new Map<string, PeerActor>();

function actorOf({ params: { id } }: Call<unknown>): PeerActor {
  let actor = actors.get(id);
  if (actor === undefined) actors.set(id, (actor = new PeerActor(id, settings.name)));
  return actor;
}

broker.createService({
  name: "actor",
  actions: {
    open: (call: Call<Setup>) => actorOf(call).open(call.params.payload),
    record: (call: Call<LedgerMessage>) => actorOf(call).record(call.params.payload),
    audit: (call: Call<unknown>) => actorOf(call).audit(),
  },
});
await broker.start();
expose({});
