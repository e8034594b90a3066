import { clearScreenDown, moveCursor } from "node:readline";

/** Lines that stay, and under them, on a terminal only, a panel that is drawn again and again. */
export class Screen {
  readonly #out: NodeJS.WriteStream;
  readonly #isLive: boolean;
  #panel: readonly string[] = [];

  constructor(out: NodeJS.WriteStream, panelSize: { readonly columns: number; readonly rows: number }) {
    this.#out = out;
    // A panel that wraps or scrolls could not be wiped.
    const fits = out.columns > panelSize.columns && out.rows > panelSize.rows;
    this.#isLive = out.isTTY && process.env["TERM"] !== "dumb" && fits;
  }

  print(...lines: string[]): void {
    this.#draw(lines, this.#panel);
  }

  show(panel: readonly string[]): void {
    if (this.#isLive) this.#draw([], panel);
  }

  #draw(lines: readonly string[], panel: readonly string[]): void {
    const out = this.#out;
    out.cork();
    if (this.#panel.length > 0) {
      moveCursor(out, 0, -this.#panel.length);
      clearScreenDown(out);
    }
    out.write([...lines, ...panel].map((line) => `${line}\n`).join(""));
    out.uncork();
    this.#panel = panel;
  }
}
