import { animate } from "../../web/dom.ts";
import type { Frame, Ship } from "../game.ts";
import { type Point, size } from "../rules.ts";
import { Replay } from "./replay.ts";

type Context = CanvasRenderingContext2D;

const shipColours = ["#ff8fa8", "#6ee7a0", "#b79bff", "#5eb1ff", "#ff9d66", "#4fd6e8", "#d5e86a"];
const gold = "#ffd166";
const marginPixels = 22;
const trailTicks = 40;
const burstTicks = 14;

/** Draws the arena on a square canvas. */
export class FieldView {
  readonly #canvas: HTMLCanvasElement;
  readonly #ownId: string;
  readonly #replay = new Replay();
  readonly #colours = new Map<string, string>();
  readonly #angles = new Map<string, number>();

  constructor(canvas: HTMLCanvasElement, ownId: string) {
    this.#canvas = canvas;
    this.#ownId = ownId;
    animate(canvas, (context) => this.#draw(context));
  }

  add(frame: Frame): void {
    this.#replay.add(frame);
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

  #draw(context: Context): void {
    const tick = this.#replay.advance(performance.now());
    if (tick === undefined) return;
    // The newest frame comes first.
    const history = Array.from({ length: trailTicks }, (_, age) => this.#replay.at(tick - age));
    this.#drawCoin(context, history, tick);
    for (const ship of history[0]!.ships) {
      const path = history.flatMap(({ ships }) => ships.filter(({ id }) => id === ship.id));
      this.#drawShip(
        context,
        ship,
        path.map((place) => this.toCanvas(place)),
      );
    }
  }

  #drawCoin(context: Context, history: readonly Frame[], tick: number): void {
    const ring = (place: Point, radius: number, alpha: number): void => {
      const { x, y } = this.toCanvas(place);
      context.globalAlpha = Math.max(0, alpha);
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.stroke();
    };
    const { coin } = history[0]!;
    context.save();
    Object.assign(context, { strokeStyle: gold, fillStyle: gold, lineWidth: 1.5 });
    const taken = history.find((frame) => frame.coin.x !== coin.x);
    if (taken !== undefined) {
      const age = (tick - taken.tick) / burstTicks;
      ring(taken.coin, 10 + 46 * Math.sqrt(age), 1 - age);
    }
    const pulse = (tick / 36) % 1;
    ring(coin, 10 + 18 * pulse, 0.7 * (1 - pulse));
    Object.assign(context, { shadowColor: gold, shadowBlur: 26 });
    ring(coin, 8, 1);
    context.fill();
    context.restore();
  }

  #drawShip(context: Context, { id, name }: Ship, path: readonly Point[]): void {
    const colour = this.colourOf(id);
    const [here, before = here] = path as [Point, ...Point[]];
    context.save();
    Object.assign(context, { strokeStyle: colour, fillStyle: colour });
    for (let age = 1; age < path.length; age++) {
      const strength = 1 - age / trailTicks;
      Object.assign(context, { globalAlpha: 0.55 * strength, lineWidth: 1 + 4 * strength });
      context.beginPath();
      context.moveTo(path[age - 1]!.x, path[age - 1]!.y);
      context.lineTo(path[age]!.x, path[age]!.y);
      context.stroke();
    }
    Object.assign(context, { globalAlpha: 1, font: "12px system-ui, sans-serif", textAlign: "center" });
    context.fillText(id === this.#ownId ? `${name} (you)` : name, here.x, here.y + (here.y < 40 ? 30 : -21));

    const [dx, dy] = [here.x - before.x, here.y - before.y];
    if (Math.hypot(dx, dy) > 0.2) this.#angles.set(id, Math.atan2(dy, dx));
    context.translate(here.x, here.y);
    context.rotate(this.#angles.get(id) ?? -Math.PI / 2);
    Object.assign(context, { shadowColor: colour, shadowBlur: 16 });
    context.fill(new Path2D("M14 0 L-10 10 L-5 0 L-10 -10 Z"));
    context.restore();
  }
}
