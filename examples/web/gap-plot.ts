import { muted } from "./colours.ts";
import { animate } from "./dom.ts";

interface Gap {
  readonly atMs: number;
  readonly gapMs: number;
  readonly host: string;
}

const windowMs = 15_000;
/** The page learns of a move up to this long before or after the gap that it caused. */
const nearMs = 400;
const margin = { left: 56, top: 20, bottom: 6 };

/** The time between the ticks that reach this page, which is what a player would notice of a move. */
export class GapPlot {
  readonly canvas = document.createElement("canvas");
  /** The longest gap around the last move. */
  gapAtMoveMs: number | undefined;
  readonly #tickMs: number;
  readonly #colourOfHost: (host: string) => string;
  #gaps: Gap[] = [];
  #movedAtMs = -Infinity;

  constructor(tickMs: number, colourOfHost: (host: string) => string) {
    this.#tickMs = tickMs;
    this.#colourOfHost = colourOfHost;
    animate(this.canvas, (context, width, height) => this.#draw(context, width, height));
  }

  /** A tick has come. */
  add(host: string): void {
    const atMs = performance.now();
    const last = this.#gaps.at(-1);
    const gapMs = last === undefined ? this.#tickMs : atMs - last.atMs;
    this.#gaps = [...this.#gaps.filter((gap) => atMs - gap.atMs < windowMs), { atMs, gapMs, host }];
    if (last !== undefined && last.host !== host) this.#movedAtMs = atMs;
    if (atMs - this.#movedAtMs > nearMs) return;
    const near = this.#gaps.filter((gap) => this.#movedAtMs - gap.atMs < nearMs);
    this.gapAtMoveMs = Math.max(...near.map((gap) => gap.gapMs));
  }

  /** The time between two rooms is not a gap. */
  restart(): void {
    this.#gaps = [];
    this.#movedAtMs = -Infinity;
    this.gapAtMoveMs = undefined;
  }

  #draw(context: CanvasRenderingContext2D, width: number, height: number): void {
    const nowMs = performance.now();
    const gaps = this.#gaps.filter(({ atMs }) => nowMs - atMs < windowMs);
    const stepMs =
      this.#tickMs * Math.ceil(Math.max(this.#tickMs, ...gaps.map(({ gapMs }) => gapMs / 3)) / this.#tickMs);
    const xOf = (atMs: number): number => width - ((nowMs - atMs) / windowMs) * (width - margin.left);
    const yOf = (gapMs: number): number =>
      height - margin.bottom - (gapMs / (3 * stepMs)) * (height - margin.bottom - margin.top);

    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    context.textAlign = "right";
    for (const lineMs of [0, stepMs, 2 * stepMs, 3 * stepMs]) {
      context.fillStyle = "#ffffff12";
      context.fillRect(margin.left, Math.round(yOf(lineMs)), width, 1);
      context.fillStyle = muted;
      context.fillText(`${Math.round(lineMs)} ms`, margin.left - 7, yOf(lineMs));
    }

    const barWidth = Math.max(1, (0.8 * this.#tickMs * width) / windowMs);
    for (const [index, { atMs, gapMs, host }] of gaps.entries()) {
      const [x, y] = [xOf(atMs), yOf(gapMs)];
      context.fillStyle = this.#colourOfHost(host);
      context.globalAlpha = 0.22;
      context.fillRect(x - barWidth, y, barWidth, yOf(0) - y);
      context.globalAlpha = 1;
      context.fillRect(x - barWidth, y - 1, barWidth + 0.5, 2);
      if (index === 0 || gaps[index - 1]!.host === host) continue;
      context.fillStyle = "#ffffff";
      context.fillRect(x - 1, 2, 1, yOf(0) - 2);
      context.beginPath();
      context.arc(x - 0.5, y, 3, 0, 2 * Math.PI);
      context.fill();
      context.textAlign = width - x < 120 ? "right" : "left";
      context.fillText(`moved to ${host}`, x + (context.textAlign === "left" ? 6 : -6), 8);
    }
  }
}
