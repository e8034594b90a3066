import type { Done } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Batcher } from "../batcher.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { letterOf, type LetterWriter } from "../letters/letter-writer.ts";
import type { Memberships } from "../membership/memberships.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Lives } from "./lives.ts";
import type { Mailroom } from "./mailroom.ts";
import type { Residents } from "./residents.ts";
import type { Mail } from "./unit.ts";

interface RetirementNeeds {
  readonly scheduler: Scheduler;
  readonly session: StoreSession;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly lives: Lives;
  readonly memberships: Memberships;
  readonly letters: LetterWriter;
}

interface Retired {
  readonly mail: Mail;
  readonly done: Done;
  readonly onWritten?: () => void;
}

/** Removes the records of objects that the app has ended, and only then replies to the call that ended them. */
export class Retirement {
  private readonly destructions: Batcher<Retired>;
  private readonly needs: RetirementNeeds;

  constructor(needs: RetirementNeeds) {
    this.needs = needs;
    this.destructions = new Batcher(needs.scheduler, (destructions) => this.destroy(destructions));
  }

  retire(mail: Mail, done: Done): void {
    const { residents, lives } = this.needs;
    const { to: object } = mail;
    const { unit } = object;
    if (unit.root === object && unit.members?.size) throw new Error(`the app retired ${object.key}, which has members`);
    lives.beginChange(unit);
    residents.unsettledKeys.add(object.key);
    lives.remove(object);
    if (done.letters.length === 0) return this.destructions.add({ mail, done });
    // The app may drop one of the letters at once, and that must not pass the destruction.
    const written = new Promise<void>((onWritten) => this.destructions.add({ mail, done, onWritten }));
    void this.needs.letters.inTurn(() => written);
  }

  private async destroy(destructions: Retired[]): Promise<void> {
    const { session, mailroom, lives, memberships } = this.needs;
    const objects = destructions.map(({ mail: { to }, done: { legacy, letters } }) => ({
      key: to.key,
      epoch: to.epoch,
      legacy: legacy.length > 0 ? legacy : undefined,
      letters: letters.map(letterOf),
    }));
    await session.run((store, caller) => store.destroy(caller, objects));
    for (const { mail, done, onWritten } of destructions) {
      onWritten?.();
      const { key, unit } = mail.to;
      // This comes before the key settles, so that a closing host waits for the `$left` too.
      if (unit.root === mail.to) memberships.onDestroyed(mail.to, mail.to);
      mailroom.reply(mail, done);
      mailroom.settleKey(key);
      lives.endChange(unit);
    }
  }
}
