import type { HandoverError } from "../../common/error.ts";

/** Something that an object has said, and that must not get out before the store has the state that produced it. */
export interface Held {
  /** The object's image holds it too, so the object says it again on its next host. */
  readonly isInImage?: boolean;
  release(): void;
  /** The state cannot be saved for now. Returns true if `release` will from now on give nothing of that state away. */
  giveUp?(error: HandoverError): boolean;
  /** The turn that said it has been undone. `release` still follows. */
  undo?(error: HandoverError): void;
  /** The object has left this host, and `release` never follows. */
  drop?(error: HandoverError): void;
}
