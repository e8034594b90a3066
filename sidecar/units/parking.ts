import { encode } from "../../proto/format/index.ts";
import { Capture, DropReason } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { BacklogFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import { batchItems } from "../batcher.ts";
import type { Observer } from "../environment.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { Outbox } from "../routing/outbox.ts";
import type { Router } from "../routing/router.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import type { Parking } from "../store/store.ts";
import { packBacklog } from "./backlog.ts";
import type { Lives } from "./lives.ts";
import type { Mailroom } from "./mailroom.ts";
import type { Residents } from "./residents.ts";
import type { Token, Unit } from "./unit.ts";

interface Parcel {
  readonly unit: Unit;
  readonly parking: Parking;
  readonly outbox: Outbox;
  readonly onParked: (() => void) | undefined;
}

const batchBytes = 4 * 2 ** 20;

interface ParkerNeeds {
  readonly scheduler: Scheduler;
  readonly observer: Observer | undefined;
  readonly session: StoreSession;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
}

/** Puts frozen units into the store, with their messages, for any host to take up. */
export class Parker implements Flushable {
  flushIsDue = false;
  private readonly parcels: Parcel[] = [];
  private isWriting = false;
  private readonly needs: ParkerNeeds;

  constructor(needs: ParkerNeeds) {
    this.needs = needs;
  }

  onIdle(slot: number): void {
    const { residents, lives } = this.needs;
    const unit = residents.inSlot(slot)?.unit;
    if (unit === undefined || unit.mailbox.length > 0) return;
    const token = lives.take(unit, "parking", (failed, stopped) => {
      if (failed === undefined && unit.mailbox.length === 0) this.park(stopped);
      else lives.release(stopped);
    });
    if (token !== undefined) lives.stop(token, { capture: Capture.NOW });
  }

  /** The token's unit has to have stopped with all its images, and be quiet. Nothing happens if the token is stale. */
  park(token: Token, onParked?: () => void): void {
    if (!this.needs.lives.commit(token)) return;
    const { unit } = token;
    const outbox = new Outbox(this.needs.router, unit.objects());
    const backlog = packBacklog(unit.mailbox, outbox);
    const objects = unit
      .objects()
      .map(({ key, epoch, slot }) => ({ key, epoch, snapshot: unit.life.stop?.images?.get(slot) }));
    const parking = { objects, backlog: backlog && encode(BacklogFormat, backlog), crashed: false };
    this.parcels.push({ unit, parking, outbox, onParked });
    this.needs.scheduler.requestFlush(this);
  }

  flush(): void {
    if (!this.isWriting && this.parcels.length > 0) void this.write();
  }

  private async write(): Promise<void> {
    const { session, lives, mailroom, scheduler, observer } = this.needs;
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
      lives.remove(unit.root, DropReason.PARKED);
      onParked?.();
    }
    observer?.notMoved("parked", parcels.length);
    this.isWriting = false;
    scheduler.requestFlush(this);
  }
}
