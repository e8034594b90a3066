export type Mark = "X" | "O";

export const moveMs = 30_000;

export function other(mark: Mark): Mark {
  return mark === "X" ? "O" : "X";
}

const lines = [
  [0, 1, 2],
  [3, 4, 5],
  [6, 7, 8],
  [0, 3, 6],
  [1, 4, 7],
  [2, 5, 8],
  [0, 4, 8],
  [2, 4, 6],
];

/** A class with private fields, like many from a library. The codec cannot see into it, so it needs an adapter. */
export class Board {
  readonly #cells: string[];

  /** Nine characters, row by row, with a dot for a free cell. */
  constructor(text: string = ".........") {
    this.#cells = text.split("");
  }

  get next(): Mark {
    return this.#cells.filter((cell) => cell === ".").length % 2 === 1 ? "X" : "O";
  }

  get result(): Mark | "draw" | undefined {
    const marks: Mark[] = ["X", "O"];
    const winner = marks.find((mark) => lines.some((line) => line.every((cell) => this.#cells[cell] === mark)));
    return winner ?? (this.#cells.includes(".") ? undefined : "draw");
  }

  isFree(cell: number): boolean {
    return this.#cells[cell] === ".";
  }

  place(cell: number): void {
    this.#cells[cell] = this.next;
  }

  /** A cell that wins, or else one that blocks, or else a guess. */
  suggest(): number {
    const free = [...this.#cells.keys()].filter((cell) => this.isFree(cell));
    const winning = (mark: Mark): number | undefined =>
      free.find((cell) => new Board(this.#cells.with(cell, mark).join("")).result === mark);
    return winning(this.next) ?? winning(other(this.next)) ?? free[Math.floor(Math.random() * free.length)]!;
  }

  toString(): string {
    return this.#cells.join("");
  }
}
