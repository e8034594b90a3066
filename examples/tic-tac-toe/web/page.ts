import type { ViewOf } from "handover";
import type { ClientSession, Room } from "handover/client";
import { byId, element, setText } from "../../web/dom.ts";
import { nameField } from "../../web/name.ts";
import { SidePanel } from "../../web/panel.ts";
import { notify, visit } from "../../web/visit.ts";
import { moveMs } from "../board.ts";
import type { game, ticTacToe } from "../game.ts";

type View = ViewOf<typeof game>;

const panel = new SidePanel(byId("panel"));
const choices = byId("choices");
let current: Room<typeof game> | undefined;
let isJoining = false;
const name = nameField(byId("board"), (typed) => current?.sendLatest("rename", typed));
const cells = Array.from({ length: 9 }, (_, cell) => {
  const button = element("button", "");
  button.onclick = () => button.ariaDisabled === "false" && current?.send("place", cell);
  return byId("board").appendChild(button);
});
const noGame: View = { board: ".........", next: "X", seats: {} };
show(noGame, "", 0);

await visit<typeof ticTacToe>("tic-tac-toe", (session) => {
  const me = session.actor("player").id;
  show(noGame, me, 0);
  byId("find").onclick = () => play(session, false);
  byId("bot").onclick = () => play(session, true);
  // After a reload this runs for the game that the player is still in.
  session.onRoom("game", (room) => {
    current = room;
    panel.follow(session, room);
    show(room.view, me, room.time);
    room.onUpdate((view) => show(view, me, room.time));
  });
});

async function play(session: ClientSession<typeof ticTacToe>, withBot: boolean): Promise<void> {
  // A second click would leave the game that the first has found.
  if (isJoining) return;
  isJoining = true;
  notify("");
  const options = { args: { withBot }, request: { name: name() } };
  try {
    await session.leave();
    await (withBot ? session.create("game", options) : session.joinOrCreate("game", options));
  } catch (caught) {
    notify(`No game could be found: ${(caught as Error).message}.`);
  }
  isJoining = false;
}

function show(view: View, me: string, now: number): void {
  const { board, next, seats, deadline, result } = view;
  const isOn = deadline !== undefined && !result;
  for (const [cell, button] of cells.entries()) {
    button.dataset["mark"] = board[cell];
    button.ariaLabel = `cell ${cell + 1}${board[cell] === "." ? "" : `: ${board[cell]}`}`;
    // A button that is `disabled` loses the focus.
    button.ariaDisabled = String(!isOn || seats[next]?.id !== me || board[cell] !== ".");
  }
  for (const mark of ["X", "O"] as const) {
    setText(byId(mark), `${seats[mark]?.id === me ? "You: " : ""}${seats[mark]?.name ?? "…"}`);
    byId(mark).classList.toggle("next", mark === (isOn ? next : result?.winner));
  }
  const leftMs = isOn ? Math.max(0, deadline - now) : 0;
  for (const running of byId("clock").getAnimations()) running.cancel();
  byId("clock").animate({ scale: [`${leftMs / moveMs} 1`, "0 1"] }, leftMs);
  if (isOn && choices.contains(document.activeElement)) cells[4]!.focus();
  choices.inert = isOn || me === "";
  setText(byId("verdict"), verdict(view, me));
}

function verdict({ seats, next, result }: View, me: string): string {
  if (!seats.X) return "Open this page twice to play yourself, or take on a bot.";
  if (!seats.O) return "Waiting for an opponent, such as this page in another tab…";
  if (!result) return seats[next]?.id === me ? "Your turn." : "Their turn.";
  if (!result.winner) return "A draw.";
  const hasWon = seats[result.winner]?.id === me;
  if (result.why === "left") return hasWon ? "You win: your opponent has left." : "You lose: you left the game.";
  if (result.why === "slow") return hasWon ? "You win: your opponent ran out of time." : "You lose: your time ran out.";
  return hasWon ? "You win." : "You lose.";
}
