// Stands where a sidecar does, and passes bytes on without reading them. The last in line stands for the app, and echoes.
import { expose, given } from "../rig/worker.ts";
import { dial, listen, type Place } from "./links.ts";

const { place, next } = given<{ place: Place; next?: Place }>();
await listen(place, (socket) => (next === undefined ? socket : socket.pipe(dial(next))).pipe(socket));
expose({});
