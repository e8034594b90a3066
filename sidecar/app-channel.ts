import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Wire } from "../common/wire.ts";
import { type SidecarBatch, SidecarBatchSchema, type SidecarFrameSchema } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Flushable, Scheduler } from "./scheduler.ts";

type FrameInit = MessageInitShape<typeof SidecarFrameSchema>;
export type AppBound = NonNullable<FrameInit["body"]>;

const fullBatchBytes = 4 * 2 ** 20;

/** The frames on their way to the app. */
export class AppChannel implements Flushable {
  flushIsDue = false;
  private frames: FrameInit[] = [];
  private bytes = 0;
  private readonly wire: Wire<SidecarBatch>;
  private readonly scheduler: Scheduler;

  constructor(wire: Wire<SidecarBatch>, scheduler: Scheduler) {
    this.wire = wire;
    this.scheduler = scheduler;
  }

  send(body: AppBound, bytes: number = 0): void {
    this.frames.push({ body } as FrameInit);
    this.bytes += bytes;
    if (this.bytes >= fullBatchBytes) this.flush();
    else this.scheduler.requestFlush(this);
  }

  flush(): void {
    if (this.frames.length === 0) return;
    const batch = create(SidecarBatchSchema, { frames: this.frames });
    this.frames = [];
    this.bytes = 0;
    this.wire.send(batch);
  }

  close(reason: string): void {
    this.flush();
    this.wire.close(reason);
  }
}
