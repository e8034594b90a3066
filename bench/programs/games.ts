// The real-time rooms that clients of the gateway play in.
import { z } from "zod";
import { type Admission, defineActor, defineEvents, defineSpot, payload, select } from "../../sdk/index.ts";
import * as rules from "../load/shooter-rules.ts";

const events = defineEvents({ heard: payload<number>() });

const arena = defineSpot({
  type: "arena",
  state: (): rules.World => rules.newWorld(),
  memberView({ ships, shots }, { id }) {
    const own = ships.get(id)?.body;
    const seen = <Body extends rules.Point>({ body }: { body: Body }): Body | false =>
      own !== undefined && rules.isInSight(own, body) && body;
    return { ships: select(ships, seen), shots: select(shots, seen) };
  },
  precision: { x: 0.1, y: 0.1, angle: 0.01 },
  client: { calls: { steer: z.object({ dx: z.number(), dy: z.number(), angle: z.number() }) } },
  onStart: (self) => self.timers.set("step", { everyMs: rules.tickMs }),
  onJoined: (self, { id }) => void rules.addShip(self.state, id, (body) => body),
  handlers: { steer: (self, input: rules.Input): void => void (self.state.ships.get(self.caller.id)!.input = input) },
  timers: { step: ({ state }) => rules.step(state, rules.plainShots) },
});

/** Answers each input with a push. Its timer makes it real-time. */
const booth = defineSpot({
  type: "booth",
  state: () => ({ ticks: 0, inputs: 0 }),
  client: { calls: { input: z.number() } },
  onStart: (self) => self.timers.set("step", { everyMs: rules.tickMs }),
  handlers: {
    input(self, sentMs: number): void {
      self.state.inputs++;
      self.broadcast(events.heard, sentMs);
    },
  },
  timers: { step: ({ state }) => state.ticks++ },
});

/** Shows every member all of its entities, and moves a tenth of them when asked to. */
const field = defineSpot({
  type: "field",
  durability: "real-time",
  state: () => ({ round: 0, entities: new Map<number, rules.Point>() }),
  view: ({ round, entities }) => ({ round, entities }),
  precision: 0.1,
  client: { calls: { advance: z.number() } },
  handlers: {
    advance({ state }, count: number): void {
      const { entities } = state;
      while (entities.size < count) entities.set(entities.size, { x: entities.size, y: 0 });
      for (let i = ++state.round % 10; i < count; i += 10) entities.get(i)!.y += 1.3;
    },
  },
});

const seat = z.object({ id: z.string(), type: z.string(), room: z.string() });
export type Seat = z.infer<typeof seat>;

const player = defineActor({
  type: "gamer",
  state: () => ({}),
  client: {},
  onConnect(self, data): void {
    const { type, room } = data as Seat;
    self.join(self.spot(type, room), undefined, { orCreate: true });
  },
});

export const games = {
  actors: [player],
  spots: [arena, booth, field],
  events,
  authenticate(credentials: unknown): Admission {
    const data = seat.parse(credentials);
    return { actors: [{ type: player.type, id: data.id }], data };
  },
};
