// A host that serves the ledger's types, beside the sidecar at HANDOVER_SOCKET. It ends when its host has stopped.
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { serve } from "../sdk/index.ts";
import { ledgerTypes } from "./objects.ts";

// In a container the process id is the same after every restart.
const name = `${process.env["HANDOVER_HOST_ID"] ?? hostname()}#${randomUUID().slice(0, 8)}`;
const { hostId, appVersion } = await serve(ledgerTypes(name, undefined, { notesArrivals: true }));
console.log(JSON.stringify({ event: "serving", name, hostId, appVersion }));
