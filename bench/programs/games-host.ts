import { serve } from "../../sdk/index.ts";
import { expose, given } from "../rig/worker.ts";
import { games } from "./games.ts";

await serve({ ...games, socket: given<{ socket: string }>().socket });
expose({});
