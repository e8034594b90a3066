import { serve } from "handover";
import { arenaGame } from "./game.ts";

await serve(arenaGame);
