import { serve } from "../../sdk/index.ts";
import { expose, given } from "../rig/worker.ts";
import { chat } from "./chat.ts";

await serve({ ...chat, socket: given<{ socket: string }>().socket });
expose({});
