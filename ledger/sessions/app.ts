// A host that serves the ledger of sessions, beside the sidecar at HANDOVER_SOCKET. It ends when its host has stopped.
import { serve } from "../../sdk/index.ts";
import { sessionTypes } from "./objects.ts";

const { hostId } = await serve(sessionTypes);
console.log(JSON.stringify({ event: "serving", hostId }));
