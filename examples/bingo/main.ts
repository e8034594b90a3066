import { serve } from "handover";
import { bingo } from "./game.ts";

await serve(bingo);
