import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Failure } from "../../common/error.ts";
import { Cause, type Loaded, LoadedObjectSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import { isUserSpot } from "../routing/placement.ts";
import type { Unit } from "./unit.ts";

export type Contents = Pick<
  MessageInitShape<typeof LoadedObjectSchema>,
  "image" | "unsaved" | "checkpointAgeMs" | "members" | "legacy" | "imported"
>;

/** Has the app restore units. */
export class Loader {
  private readonly listeners = new Map<number, (failed: Failure | undefined, blank: boolean) => void>();
  private readonly app: AppChannel;

  constructor(app: AppChannel) {
    this.app = app;
  }

  /** `contents` is in the order of the unit's objects. A new unit has nothing to restore, and `listener` runs at once. */
  load(
    unit: Unit,
    contents: readonly Contents[],
    cause: Cause,
    { tracedMs = 0, unstarted = false }: { readonly tracedMs?: number; readonly unstarted?: boolean },
    listener: (failed: Failure | undefined) => void,
  ): void {
    let bytes = 0;
    const objects = unit.objects().map((object, index) => {
      const { slot, key, generation } = object;
      const { image, unsaved, checkpointAgeMs, members, legacy, imported } = contents[index] ?? {};
      bytes += object.imageBytes = image?.length ?? 0;
      return { slot, key, generation, image, unsaved, checkpointAgeMs, members, legacy, imported };
    });
    const awaitsFirst = unit.mailbox[0]?.isFirst === true;
    this.app.send({ case: "load", value: { objects, cause, tracedMs, awaitsFirst, unstarted } }, bytes);
    const onLoaded = (failed: Failure | undefined, blank: boolean): void => {
      unit.root.isBlank = blank && isUserSpot(unit.root.type);
      unit.root.hasStarted = !blank;
      // Only a crash can leave a member without state.
      for (const member of unit.members ?? []) member.hasStarted = cause !== Cause.CRASHED;
      listener(failed);
    };
    if (cause === Cause.NEW) onLoaded(undefined, true);
    else this.listeners.set(unit.root.slot, onLoaded);
  }

  /** The unit has been dropped, and its Loaded may never come. */
  forget(unit: Unit): void {
    this.listeners.delete(unit.root.slot);
  }

  onLoaded({ unit, failure, blank }: Loaded): void {
    const listener = this.listeners.get(unit);
    this.listeners.delete(unit);
    listener?.(failure, blank);
  }
}
