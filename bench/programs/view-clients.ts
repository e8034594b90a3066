import { closedLoop } from "../load/loop.ts";
import type { Timing } from "../load/time.ts";
import { expose } from "../rig/worker.ts";
import { enter } from "./games-session.ts";

export interface ViewsApi {
  /** Fills a new room, and then times one update after another, each until every member has applied it. */
  time(entities: number, members: number, durationMs: number): Promise<Timing>;
}

expose<ViewsApi>({
  async time(entities, members, durationMs) {
    const name = `${entities}-${members}`;
    const seats = Array.from({ length: members }, (_, i) => ({ id: `${name}-${i}`, type: "field", room: name }));
    const rooms = await Promise.all(seats.map(async (seat) => (await enter(seat)).room("field")));
    let [round, behind, done] = [0, 0, (): void => {}];
    for (const room of rooms) {
      room.onUpdate(() => {
        if (room.view.round === round && --behind === 0) done();
      });
    }
    const advance = (): Promise<void> =>
      new Promise((resolve) => {
        [round, behind, done] = [round + 1, members, resolve];
        rooms[0]!.send("advance", entities);
      });
    await advance();
    await closedLoop(1, durationMs / 2, advance);
    const timing = await closedLoop(1, durationMs, advance);
    if (rooms.some(({ view }) => view.entities.size !== entities)) throw new Error("a member's copy lacks entities");
    return timing;
  },
});
