import { serve } from "handover";
import { ticTacToe } from "./game.ts";

await serve(ticTacToe);
