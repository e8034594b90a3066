import { awaitSpread, peerCaller, type PeerReach } from "../../load/peer.ts";
import { expose } from "../../rig/worker.ts";
import { broker, settings } from "./broker.ts";

const actions = { open: "actor.open", record: "actor.record", audit: "actor.audit" };
const reach: PeerReach = (id) => (handler, payload) => broker.call(actions[handler], { id, payload });

await broker.start();
await broker.waitForServices("actor", 30_000, 50);
await awaitSpread(reach, settings.hosts);
expose(peerCaller(reach));
