import type { Point } from "../rules.ts";

/** Within this many pixels of its goal a ship slows down. */
const brakingPixels = 48;

/** Turns the keys, the mouse and taps into a heading. */
export class Controls {
  readonly #held = new Set<string>();
  #goal: Point | undefined;

  constructor(canvas: HTMLCanvasElement) {
    for (const event of ["pointerdown", "pointermove"] as const) {
      canvas.addEventListener(event, ({ offsetX: x, offsetY: y }) => (this.#goal = { x, y }));
    }
    // A finger leaves as it lifts, and the ship is to fly on to where it tapped.
    canvas.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && (this.#goal = undefined));
    addEventListener("keydown", (event) => {
      if (event.target instanceof HTMLInputElement) return;
      if (event.code.startsWith("Arrow")) event.preventDefault();
      this.#held.add(event.code);
      this.#goal = undefined;
    });
    addEventListener("keyup", ({ code }) => this.#held.delete(code));
    addEventListener("blur", () => this.#held.clear());
  }

  /** `ship` is where the visitor's ship is on the canvas. */
  heading(ship: Point): Point {
    const held = (...codes: string[]): number => Number(codes.some((code) => this.#held.has(code)));
    const goal = this.#goal;
    if (goal) return { x: (goal.x - ship.x) / brakingPixels, y: (goal.y - ship.y) / brakingPixels };
    return {
      x: held("ArrowRight", "KeyD") - held("ArrowLeft", "KeyA"),
      y: held("ArrowDown", "KeyS") - held("ArrowUp", "KeyW"),
    };
  }
}
