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
    if (unit.root === object && unit.members?.size) throw new Error(`the app retired ${object.key}, which has members`);
    unit.changes++;
    residents.unsettledKeys.add(object.key);
    residents.remove(object);
    this.destructions.add({ mail, done });
  }

  private async destroy(destructions: { mail: Mail; done: Done }[]): Promise<void> {
    const { session, residents, mailroom } = this.host;
    const objects = destructions.map(({ mail: { to } }) => ({ key: to.key, epoch: to.epoch }));
    await session.run((store, caller) => store.destroy(caller, objects));
    for (const { mail, done } of destructions) {
      const { key, unit } = mail.to;
      if (unit.root === mail.to) this.host.joins.tellPerActorSpot(mail.to, mail.to.spot, true);
      mailroom.reply(mail, done);
      residents.settleKey(key);
      residents.endChange(unit);
    }
  }
}
