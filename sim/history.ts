/** One turn of one object. */
export interface Step {
  /** Rises with every turn of the run. */
  readonly turn: number;
  readonly key: string;
  readonly generation: number;
  /** It started its generation. */
  readonly isFirst: boolean;
  /** The message that it ran. Those of one `stream` have to run in the order of their ids. */
  message?: { readonly id: number; readonly stream: number };
  /** What got out of it, so that it must never be taken back. */
  seenAs?: string;
  isUndone: boolean;
}

/** Every turn of the run, and which of them the objects' states still hold. */
export class History {
  private readonly steps: Step[] = [];
  private readonly surviving = new Map<string, Step[]>();

  get lastTurn(): number {
    return this.steps.length;
  }

  /** Undefined for 0, which is a state before its first turn. */
  step(turn: number): Step | undefined {
    return this.steps[turn - 1];
  }

  /** The turns of all of an object's generations that have not been taken back, in order. */
  of(key: string): Step[] {
    if (!this.surviving.has(key)) this.surviving.set(key, []);
    return this.surviving.get(key)!;
  }

  add(key: string, generation: number): Step {
    const isFirst = this.of(key).at(-1)?.generation !== generation;
    const step = { turn: this.lastTurn + 1, key, generation, isFirst, isUndone: false };
    this.steps.push(step);
    this.of(key).push(step);
    return step;
  }

  /** The object has the state of `turn` again. Returns the turns that this undoes. */
  takeBack(key: string, generation: number, turn: number): Step[] {
    const steps = this.of(key);
    const undone = steps.splice(steps.findLastIndex((step) => step.generation !== generation || step.turn <= turn) + 1);
    for (const step of undone) step.isUndone = true;
    return undone;
  }
}
