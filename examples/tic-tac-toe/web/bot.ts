import { logIn } from "../../web/visit.ts";
import { Board } from "../board.ts";
import type { ticTacToe } from "../game.ts";

const thinkMs = 900;

/** A second client in this page, with a session of its own, that plays one game. */
export async function playAsBot(): Promise<void> {
  const session = await logIn<typeof ticTacToe>("tic-tac-toe");
  const bot = session.actor("player");
  let answered = "";
  session.on("scene", ({ board, next, seats, result }) => {
    if (result !== undefined) return session.close();
    if (seats[next] !== bot.id || board === answered) return;
    answered = board;
    setTimeout(() => bot.send("place", chooseCell(board, next)), thinkMs);
  });
  bot.send("rename", "Bot");
  bot.send("play");
}

/** Wins if it can, blocks if it must, and otherwise guesses. */
function chooseCell(board: string, own: string): number {
  const free = board.split("").flatMap((mark, cell) => (mark === "." ? [cell] : []));
  const winning = (mark: string): number | undefined =>
    free.find((cell) => new Board(board.slice(0, cell) + mark + board.slice(cell + 1)).result === mark);
  return winning(own) ?? winning(own === "X" ? "O" : "X") ?? free[Math.floor(Math.random() * free.length)]!;
}
