import { byId, element, setText } from "../../web/dom.ts";
import { SidePanel } from "../../web/panel.ts";
import { followName, visit } from "../../web/visit.ts";
import { sceneMs } from "../board.ts";
import type { GameScene, ticTacToe } from "../game.ts";
import { playAsBot } from "./bot.ts";

const panel = new SidePanel(byId("panel"), sceneMs);
const cells = Array.from({ length: 9 }, (_, cell) => {
  const button = Object.assign(element("button", ""), { disabled: true, ariaLabel: `cell ${cell + 1}` });
  button.addEventListener("click", () => me.send("place", cell));
  return byId("board").appendChild(button);
});
const session = await visit<typeof ticTacToe>("tic-tac-toe");
const me = session.actor("player");
/** A finished game goes on ticking until it closes, also after the visitor has asked for another. */
let finishedId: string | undefined;

session.on("scene", (scene) => {
  panel.onTick(scene.id, scene.host, session.connections);
  if (scene.id !== finishedId) show(scene);
});
followName((name) => me.send("rename", name));
byId("find").addEventListener("click", findOpponent);
byId("bot").addEventListener("click", () => {
  findOpponent();
  byId("choices").inert = true;
  void playAsBot();
});
byId("choices").inert = false;

function findOpponent(): void {
  me.send("play");
  setText(byId("verdict"), "Waiting for an opponent, such as this page in another tab…");
}

function show({ id, board, next, seats, names, clock, result }: GameScene): void {
  const isOver = result !== undefined;
  const isMyTurn = !isOver && seats[next] === me.id;
  for (const [cell, button] of cells.entries()) {
    button.dataset["mark"] = board[cell];
    button.ariaLabel = `cell ${cell + 1}${board[cell] === "." ? "" : `: ${board[cell]}`}`;
    button.disabled = !isMyTurn || board[cell] !== ".";
  }
  for (const mark of ["X", "O"] as const) {
    setText(byId(mark), `${names[mark] ?? "Gone"}${seats[mark] === me.id ? " (you)" : ""}`);
    byId(mark).classList.toggle("next", mark === (result ?? next));
  }
  byId("clock").style.scale = `${clock} 1`;
  byId("choices").inert = !isOver;
  if (!isOver) return setText(byId("verdict"), isMyTurn ? "Your turn." : "Their turn.");
  finishedId = id;
  setText(byId("verdict"), result === "draw" ? "A draw." : seats[result] === me.id ? "You win." : "You lose.");
}
