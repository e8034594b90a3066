import { inputsOf } from "../load/inputs.ts";
import { expose } from "../rig/worker.ts";
import { enter } from "./games-session.ts";

expose(
  await inputsOf(async (seat, hear) => {
    const session = await enter({ id: String(seat), type: "booth", room: String(seat) });
    session.on("heard", hear);
    const room = await session.room("booth");
    return (sentMs) => void room.send("input", sentMs);
  }),
);
