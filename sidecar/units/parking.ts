import { encode } from "../../proto/format/index.ts";
import { Capture, DropReason } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { BacklogFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import { batchItems } from "../batcher.ts";
import type { Host } from "../host.ts";
import { Outbox } from "../routing/outbox.ts";
import type { Flushable } from "../scheduler.ts";
import type { Parking } from "../store/store.ts";
import { packBacklog } from "./backlog.ts";
import type { Unit } from "./unit.ts";

interface Parcel {
  readonly unit: Unit;
  readonly parking: Parking;
  readonly outbox: Outbox;
  readonly onParked: (() => void) | undefined;
}

const batchBytes = 4 * 2 ** 20;

/** Puts frozen units into the store, with their messages, for any host to take up. */
export class Parker implements Flushable {
  flushIsDue = false;
  private readonly parcels: Parcel[] = [];
  private isWriting = false;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  onIdle(slot: number): void {
    const { residents, freezer } = this.host;
    const unit = residents.inSlot(slot)?.unit;
    if (unit?.isFree !== true || unit.mailbox.length > 0) return;
    unit.isTaken = true;
    freezer.stop(unit, { capture: Capture.NOW }, (failed) => {
      if (failed === undefined && unit.mailbox.length === 0) return this.park(unit);
      unit.isTaken = false;
      freezer.thaw(unit);
    });
  }

  /** The unit has to be frozen with all its images, and quiet. */
  park(unit: Unit, onParked?: () => void): void {
    unit.committing = "unit";
    const outbox = new Outbox(this.host, unit.objects());
    const backlog = packBacklog(unit.mailbox, outbox);
    const objects = unit
      .objects()
      .map(({ key, epoch, slot }) => ({ key, epoch, snapshot: unit.stop?.images?.get(slot) }));
    const parking = { objects, backlog: backlog && encode(BacklogFormat, backlog), crashed: false };
    this.parcels.push({ unit, parking, outbox, onParked });
    this.host.scheduler.requestFlush(this);
  }

  flush(): void {
    if (!this.isWriting && this.parcels.length > 0) void this.write();
  }

  private async write(): Promise<void> {
    const { session, residents, mailroom, scheduler, environment } = this.host;
    this.isWriting = true;
    let count = 0;
    for (let bytes = 0; count < Math.min(this.parcels.length, batchItems) && bytes < batchBytes; count++) {
      const { objects, backlog } = (this.parcels[count] as Parcel).parking;
      bytes += objects.reduce((sum, { snapshot }) => sum + (snapshot?.bytes.length ?? 0), backlog?.length ?? 0);
    }
    const parcels = this.parcels.splice(0, count);
    const parkings = parcels.map(({ parking }) => parking);
    await session.run((store, caller) => store.park(caller, parkings));
    for (const { unit, outbox, onParked } of parcels) {
      outbox.settle();
      mailroom.announceCarried(unit.mailbox, "");
      residents.remove(unit.root, DropReason.PARKED);
      onParked?.();
    }
    environment.observer?.moved("parked", parcels.length, 0);
    this.isWriting = false;
    scheduler.requestFlush(this);
  }
}
