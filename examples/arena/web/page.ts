import { interpolate, type Room } from "handover/client";
import { byId, element } from "../../web/dom.ts";
import { nameField } from "../../web/name.ts";
import { SidePanel } from "../../web/panel.ts";
import { visit } from "../../web/visit.ts";
import type { arena, arenaGame } from "../game.ts";
import { tickMs } from "../rules.ts";
import { Controls } from "./controls.ts";
import { FieldView } from "./field-view.ts";

const panel = new SidePanel(byId("panel"), tickMs);
const canvas = byId<HTMLCanvasElement>("field");
const field = new FieldView(canvas);
const controls = new Controls(canvas);
let current: Room<typeof arena> | undefined;
const name = nameField(canvas, (typed) => current?.sendLatest("rename", typed));

await visit<typeof arenaGame>("arena", async (session) => {
  // After a reload this finds the arena that the pilot is still in.
  const room = (current = await session.joinOrCreate("arena", { request: { name: name() } }));
  const me = session.actor("pilot").id;
  panel.follow(session, room);
  field.show(interpolate(room, { fields: ["x", "y"], teleport: 10 }), me);
  room.sendLatest("rename", name());
  room.watch((view) => view.ships, { added: showScore, changed: showScore, removed: (_, id) => byId(id).remove() });
  const steering = setInterval(() => {
    const ship = room.view.ships.get(me);
    if (ship) room.sendLatest("steer", controls.heading(field.toCanvas(ship)));
  }, tickMs);
  await room.left;
  clearInterval(steering);
});

function showScore({ name, coins }: { name: string; coins: number }, id: string): void {
  const row = byId(id) ?? byId("scores").appendChild(Object.assign(element("li", ""), { id }));
  if (row.textContent !== name + coins) row.replaceChildren(element("span", "", name), element("b", "", `${coins}`));
  row.style.order = `${-coins}`;
  row.style.setProperty("--colour", field.colourOf(id));
}
