import type { HandoverError } from "../../common/error.ts";
import type { Done } from "../../proto/gen/handover/app/v1/app_pb.ts";

/** Something that an object has said, and that must not get out before the store has the state that produced it. */
export interface Held {
  /** The object's image holds it too, so the object says it again on its next host. */
  readonly isInImage?: boolean;
  /** The frame that `release` sends, if that is all it does. The sidecar can then hold it, which saves two hops. */
  readonly done?: Done;
  release(): void;
  /** The state cannot be saved for now. Returns true if `release` will from now on give nothing of that state away. */
  giveUp?(error: HandoverError): boolean;
  /** The turn that said it has been undone. `release` still follows. */
  undo?(error: HandoverError): void;
  /** The object has left this host, and `release` never follows. */
  drop?(error: HandoverError): void;
}
