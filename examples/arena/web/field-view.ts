import type { ViewOf } from "handover";
import { animate } from "../../web/dom.ts";
import type { arena } from "../game.ts";
import { type Point, size } from "../rules.ts";

type Context = CanvasRenderingContext2D;
type View = ViewOf<typeof arena>;

const shipColours = ["#ff8fa8", "#6ee7a0", "#b79bff", "#5eb1ff", "#ff9d66", "#4fd6e8", "#d5e86a"];
const gold = "#ffd166";
const marginPixels = 22;
const trail = { stepMs: 33, steps: 40 };

/** Draws the arena on a square canvas. */
export class FieldView {
  readonly #canvas: HTMLCanvasElement;
  readonly #colours = new Map<string, string>();
  readonly #angles = new Map<string, number>();
  #view: (() => View) | undefined;
  #ownId = "";
  /** For the ships' trails. The newest comes first. */
  #past: { atMs: number; view: View }[] = [];

  constructor(canvas: HTMLCanvasElement) {
    this.#canvas = canvas;
    animate(canvas, (context) => this.#view && this.#draw(context, this.#view()));
  }

  /** `view` is called for each frame of the screen. */
  show(view: () => View, ownId: string): void {
    [this.#view, this.#ownId, this.#past] = [view, ownId, []];
  }

  toCanvas({ x, y }: Point): Point {
    const scale = (this.#canvas.clientWidth - 2 * marginPixels) / size;
    return { x: marginPixels + x * scale, y: marginPixels + y * scale };
  }

  colourOf(id: string): string {
    if (id === this.#ownId) return "#ffffff";
    if (!this.#colours.has(id)) this.#colours.set(id, shipColours[this.#colours.size % shipColours.length]!);
    return this.#colours.get(id)!;
  }

  #draw(context: Context, view: View): void {
    const atMs = performance.now();
    this.#drawCoin(context, this.toCanvas(view.coin), (atMs / 1_200) % 1);
    for (const [id, ship] of view.ships) {
      const path = [ship, ...this.#past.flatMap((past) => past.view.ships.get(id) ?? [])];
      const onCanvas = path.map((place) => this.toCanvas(place));
      this.#drawShip(context, id, ship.name, onCanvas);
    }
    if (atMs - (this.#past[0]?.atMs ?? 0) < trail.stepMs) return;
    this.#past = [{ atMs, view }, ...this.#past].filter((past) => atMs - past.atMs < trail.steps * trail.stepMs);
  }

  #drawCoin(context: Context, { x, y }: Point, pulse: number): void {
    const ring = (radius: number, alpha: number): void => {
      context.globalAlpha = alpha;
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.stroke();
    };
    context.save();
    Object.assign(context, { strokeStyle: gold, fillStyle: gold, lineWidth: 1.5 });
    ring(10 + 18 * pulse, 0.7 * (1 - pulse));
    Object.assign(context, { shadowColor: gold, shadowBlur: 26 });
    ring(8, 1);
    context.fill();
    context.restore();
  }

  #drawShip(context: Context, id: string, name: string, path: readonly Point[]): void {
    const colour = this.colourOf(id);
    const [here, , before = here] = path as [Point, ...Point[]];
    context.save();
    Object.assign(context, { strokeStyle: colour, fillStyle: colour });
    for (let age = 1; age < path.length; age++) {
      const strength = 1 - age / trail.steps;
      Object.assign(context, { globalAlpha: 0.55 * strength, lineWidth: 1 + 4 * strength });
      context.beginPath();
      context.moveTo(path[age - 1]!.x, path[age - 1]!.y);
      context.lineTo(path[age]!.x, path[age]!.y);
      context.stroke();
    }
    Object.assign(context, { globalAlpha: 1, font: "12px system-ui, sans-serif", textAlign: "center" });
    const label = id === this.#ownId ? `${name} (you)` : name;
    const half = context.measureText(label).width / 2 + 4;
    const x = Math.max(half, Math.min(this.#canvas.clientWidth - half, here.x));
    context.fillText(label, x, here.y + (here.y < 40 ? 30 : -21));

    const [dx, dy] = [here.x - before.x, here.y - before.y];
    if (Math.hypot(dx, dy) > 0.2) this.#angles.set(id, Math.atan2(dy, dx));
    context.translate(here.x, here.y);
    context.rotate(this.#angles.get(id) ?? -Math.PI / 2);
    Object.assign(context, { shadowColor: colour, shadowBlur: 16 });
    context.fill(new Path2D("M14 0 L-10 10 L-5 0 L-10 -10 Z"));
    context.restore();
  }
}
