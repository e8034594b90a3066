import stringWidth from "string-width";
import type { HostProgress } from "../../operator/drain/resource.ts";
import { printable } from "../printable.ts";

type Screen = Pick<NodeJS.WriteStream, "write" | "isTTY" | "columns">;

const cells = 20;
const eraseLine = "\r\u001b[K";

/** One line that is drawn over and over on a terminal. Anywhere else, a new line for each change. */
export class ProgressBar {
  readonly #screen: Screen;
  #shown = "";

  constructor(screen: Screen) {
    this.#screen = screen;
  }

  show(hosts: readonly HostProgress[], waitingFor: string | undefined): void {
    const total = (figure: (host: HostProgress) => number): number =>
      hosts.reduce((sum, host) => sum + figure(host), 0);
    const done = total(fractionOf) / Math.max(hosts.length, 1);
    const bar = "█".repeat(Math.floor(done * cells)).padEnd(cells, "░");
    const counts = `${total(({ moved, parked }) => moved + parked)} done, ${total(({ left }) => left)} left`;
    const waiting = waitingFor ? `; waiting on ${printable(waitingFor)}` : "";
    const line = `${bar} ${String(Math.floor(done * 100)).padStart(3)}% ${counts}${waiting}`;
    if (line === this.#shown) return;
    this.#shown = line;
    const { isTTY, columns } = this.#screen;
    this.#screen.write(isTTY ? eraseLine + fitted(line, columns || 80) : `${line}\n`);
  }

  end(): void {
    if (this.#screen.isTTY && this.#shown !== "") this.#screen.write("\n");
  }
}

/** Each host counts the same, since one that waits for its turn has no figures yet. */
function fractionOf({ phase, moved, parked, left }: HostProgress): number {
  if (phase === "Relocated" || phase === "Terminated" || phase === "Gone") return 1;
  return (moved + parked) / Math.max(moved + parked + left, 1);
}

/** A line that wraps cannot be drawn over. */
function fitted(line: string, columns: number): string {
  const characters = Array.from(line).slice(0, columns);
  while (stringWidth(characters.join("")) >= columns) characters.pop();
  return characters.join("");
}
