import { byId, element, setText } from "../../web/dom.ts";
import { SidePanel } from "../../web/panel.ts";
import { followName, visit } from "../../web/visit.ts";
import type { arenaGame, Frame } from "../game.ts";
import { tickMs } from "../rules.ts";
import { Controls } from "./controls.ts";
import { FieldView } from "./field-view.ts";

const room = "arena-1";
const panel = new SidePanel(byId("panel"), tickMs);
const session = await visit<typeof arenaGame>("arena");
const me = session.actor("pilot");
const canvas = byId<HTMLCanvasElement>("field");
const field = new FieldView(canvas, me.id);
const controls = new Controls(canvas, (heading) => me.send("steer", heading));

session.on("frame", (frame) => {
  panel.onTick(room, frame.host, session.connections);
  field.add(frame);
  showScores(frame);
  const ship = frame.ships.find(({ id }) => id === me.id);
  if (ship !== undefined) controls.steer(field.toCanvas(ship));
});
// A crash takes the arena back by up to a second, and the input of that second with it.
session.onRewind(() => controls.repeat());
session.on("turnedAway", (code) => {
  setText(byId("hint"), code === "SpotFull" ? "The arena is full. Close another tab, and reload." : `No seat: ${code}`);
});
followName((name) => me.send("rename", name));
me.send("enter", room);

let shown = "";

function showScores({ ships }: Frame): void {
  const scores = ships.toSorted((a, b) => b.coins - a.coins).map(({ id, name, coins }) => ({ id, name, coins }));
  if (JSON.stringify(scores) === shown) return;
  shown = JSON.stringify(scores);
  const rows = scores.map(({ id, name, coins }) => {
    const row = element("li", "", element("span", "", name), element("b", "", String(coins)));
    row.style.setProperty("--colour", field.colourOf(id));
    return row;
  });
  byId("scores").replaceChildren(...rows);
}
