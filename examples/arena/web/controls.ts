import type { Point } from "../rules.ts";

/** Within this many pixels of the pointer a ship slows down. */
const brakingPixels = 48;

/** Turns keys and the pointer into a heading, and sends it when it has changed. */
export class Controls {
  readonly #send: (heading: Point) => void;
  readonly #held = new Set<string>();
  #pointer: Point | undefined;
  #sent: Point = { x: 0, y: 0 };

  constructor(canvas: HTMLCanvasElement, send: (heading: Point) => void) {
    this.#send = send;
    for (const event of ["pointerdown", "pointermove"] as const) {
      canvas.addEventListener(event, ({ offsetX: x, offsetY: y }) => (this.#pointer = { x, y }));
    }
    canvas.addEventListener("pointerleave", () => (this.#pointer = undefined));
    addEventListener("keydown", (event) => {
      if (event.target instanceof HTMLInputElement) return;
      if (event.code.startsWith("Arrow")) event.preventDefault();
      this.#held.add(event.code);
      this.#pointer = undefined;
    });
    addEventListener("keyup", ({ code }) => this.#held.delete(code));
    addEventListener("blur", () => this.#held.clear());
  }

  /** For an arena that may have lost the last heading. */
  repeat(): void {
    this.#send(this.#sent);
  }

  /** `ship` is where the visitor's ship is on the canvas. */
  steer(ship: Point): void {
    const held = (...codes: string[]): number => Number(codes.some((code) => this.#held.has(code)));
    const pointer = this.#pointer;
    const heading = pointer
      ? { x: (pointer.x - ship.x) / brakingPixels, y: (pointer.y - ship.y) / brakingPixels }
      : {
          x: held("ArrowRight", "KeyD") - held("ArrowLeft", "KeyA"),
          y: held("ArrowDown", "KeyS") - held("ArrowUp", "KeyW"),
        };
    if (Math.hypot(heading.x, heading.y) < 0.1) heading.x = heading.y = 0;
    if (heading.x === this.#sent.x && heading.y === this.#sent.y) return;
    this.#sent = heading;
    this.#send(heading);
  }
}
