// Rooms whose players are clients of the gateway.
import { z } from "zod";
import { type Admission, defineActor, defineEvents, defineSpot, type LoginRequest, payload } from "../../sdk/index.ts";
import type { Heard, Line } from "../load/players.ts";
import { durability } from "./durability.ts";

const events = defineEvents({ heard: payload<Heard>() });

const room = defineSpot({
  type: "chat-room",
  durability,
  state: () => ({ lines: 0 }),
  handlers: {
    say: (self, { id, text }: Line): void => self.broadcast(events.heard, { id, text, number: ++self.state.lines }),
  },
});

const player = defineActor({
  type: "chat-player",
  durability,
  state: () => ({}),
  handlers: {
    seated: (self): boolean => self.currentSpot !== undefined,
    say: (self, line: Line): void => self.memberOf(room)!.call("say", line),
    echo: (_self, text: string): string => text,
  },
  client: { calls: { seated: true, say: z.object({ id: z.number(), text: z.string() }), echo: z.string() } },
  onConnect: (self, roomId) => self.join(self.spot(room, roomId as string)),
});

export const chat = {
  actors: [player],
  spots: [room],
  events,
  async authenticate(credentials: unknown, { fleet }: LoginRequest): Promise<Admission> {
    const { roomId, seat } = z.object({ roomId: z.string(), seat: z.number() }).parse(credentials);
    await fleet.spot(room, roomId).getOrCreate();
    return { actors: [{ type: player.type, id: `${roomId}-${seat}` }], data: roomId };
  },
};
