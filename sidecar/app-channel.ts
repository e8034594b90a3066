import type { MessageInitShape } from "@bufbuild/protobuf";
import { batchFrames, type Wire } from "../common/wire.ts";
import { createSidecarFrame } from "../proto/gen/handover/app/v1/app_format.ts";
import type { SidecarBatch, SidecarFrame, SidecarFrameSchema } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Flushable, Scheduler } from "./scheduler.ts";

type AppBound = NonNullable<MessageInitShape<typeof SidecarFrameSchema>["body"]>;

const fullBatchBytes = 4 * 2 ** 20;

/** The frames on their way to the app. */
export class AppChannel implements Flushable {
  flushIsDue = false;
  private frames: SidecarFrame[] = [];
  private bytes = 0;
  private readonly wire: Wire<SidecarBatch>;
  private readonly scheduler: Scheduler;

  constructor(wire: Wire<SidecarBatch>, scheduler: Scheduler) {
    this.wire = wire;
    this.scheduler = scheduler;
  }

  send(body: AppBound, bytes: number = 0): void {
    this.frames.push(createSidecarFrame({ body }));
    this.bytes += bytes;
    if (this.bytes >= fullBatchBytes || this.frames.length >= batchFrames) this.flush();
    else this.scheduler.requestFlush(this);
  }

  flush(): void {
    if (this.frames.length === 0) return;
    const batch: SidecarBatch = { $typeName: "handover.app.v1.SidecarBatch", frames: this.frames };
    this.frames = [];
    this.bytes = 0;
    this.wire.send(batch);
  }

  close(reason: string): void {
    this.flush();
    this.wire.close(reason);
  }
}
