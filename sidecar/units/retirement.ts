import type { Done } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Batcher } from "../batcher.ts";
import type { Host } from "../host.ts";
import type { Mail } from "./unit.ts";

/** Removes the records of objects that the app has ended, and only then replies to the call that ended them. */
export class Retirement {
  private readonly destructions: Batcher<{ mail: Mail; done: Done }>;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    this.destructions = new Batcher(host.scheduler, (destructions) => this.destroy(destructions));
  }

  retire(mail: Mail, done: Done): void {
    const { residents } = this.host;
    const { to: object } = mail;
    const { unit } = object;
    const isRoot = unit.root === object;
    unit.changes++;
    residents.unsettledKeys.add(object.key);
    // A member can have joined after the Spot's last turn began. It lives on in the Entry Spot.
    if (isRoot) for (const member of unit.members ?? []) this.host.joins.evict(member);
    residents.remove(object);
    // A join that is under way has to end first, or its swap could meet the id's next generation.
    const destroyWhenAlone = (): void => {
      if (isRoot && unit.changes > 1) this.host.scheduler.after(5, destroyWhenAlone);
      else this.destructions.add({ mail, done });
    };
    destroyWhenAlone();
  }

  private async destroy(destructions: { mail: Mail; done: Done }[]): Promise<void> {
    const { session, residents, mailroom, freezer } = this.host;
    const objects = destructions.map(({ mail: { to } }) => ({ key: to.key, epoch: to.epoch }));
    await session.run((store, caller) => store.destroy(caller, objects));
    for (const { mail, done } of destructions) {
      const { key, unit } = mail.to;
      unit.changes--;
      mailroom.reply(mail, done);
      residents.settleKey(key);
      freezer.reconsider(unit);
    }
  }
}
