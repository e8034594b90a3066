import { type Failure, failure, messageOf } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import type { Log } from "../../common/log.ts";
import { encode } from "../../proto/format/index.ts";
import { Cause } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Activate } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import {
  BacklogFormat,
  createBacklog,
  createEntry,
  EntryFormat,
} from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Backlog } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { Batcher } from "../batcher.ts";
import type { Observer } from "../environment.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Memberships } from "../membership/memberships.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Claim, Claimed, ClaimedUnit } from "../store/store.ts";
import { checkCall, firstMessageId } from "./admission.ts";
import { fillMailbox } from "./backlog.ts";
import { suspectMs, tracedMsAfter } from "./blame.ts";
import { shedMembers } from "./leftovers.ts";
import type { Lives } from "./lives.ts";
import type { Loader } from "./loader.ts";
import type { Mailroom } from "./mailroom.ts";
import { type Demand, demandOf, type Residents } from "./residents.ts";
import type { Unit } from "./unit.ts";

interface Activation {
  readonly asker: MeshLink;
  readonly claim: Claim;
  readonly demand: Demand;
  /** Called once, with what to tell the host that asked. */
  readonly finish: (answer: Answer) => void;
}

/** With neither `owner` nor `failure`, the answer is wherever the object is by then. */
interface Answer {
  readonly owner?: string;
  readonly failure?: Failure;
  readonly tookFirst?: boolean;
}

const causes = { new: Cause.NEW, parked: Cause.PARKED, crashed: Cause.CRASHED } as const;
const creationId = "creation";

interface ActivationsNeeds {
  readonly incarnationId: string;
  /** The store sets a unit aside for one release, which it calls the app version. */
  readonly release: string;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly observer: Observer | undefined;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
  readonly loader: Loader;
  readonly memberships: Memberships;
  /** Why this host, in its present state, does not start an object of the type for the host that asks. */
  whyNotStart(type: string, asker: MeshLink, isNew: boolean): Failure | undefined;
}

/** Starts objects that have no owner: new ones, parked ones, and those of a host that died. */
export class Activations {
  private readonly claims: Batcher<Activation>;
  /** Keys that hold a place while their claim is under way. */
  private readonly reserved = new Set<string>();
  private readonly needs: ActivationsNeeds;

  constructor(needs: ActivationsNeeds) {
    this.needs = needs;
    this.claims = new Batcher(needs.scheduler, (activations) => this.claim(activations));
  }

  onActivate(link: MeshLink, { key, create: creates, first, forCreation }: Activate): void {
    const type = this.needs.residents.types.get(typeOfKey(key));
    const isKept = first !== undefined && type !== undefined && checkCall(first, type, 0) === undefined;
    const kept = isKept
      ? {
          id: firstMessageId(link.peer, first),
          bytes: encode(EntryFormat, createEntry({ caller: link.peer, call: first, first: true })),
        }
      : forCreation
        ? creationMark(key)
        : undefined;
    this.activate(link, { key, create: creates, first: kept, appVersion: this.needs.release }, (answer) => {
      const { owner, failure: failed, tookFirst } = answer;
      if (owner === undefined && failed === undefined && tookFirst !== true)
        return this.needs.mailroom.addWaiter(link, key);
      const value = {
        key,
        owner: owner ?? (failed ? "" : this.needs.incarnationId),
        failure: failed,
        tookFirst: tookFirst ? first?.id : 0,
      };
      link.send({ case: "route", value });
    });
  }

  private activate(asker: MeshLink, claim: Claim, answer: (answer: Answer) => void): void {
    const { residents, mailroom } = this.needs;
    const { key } = claim;
    if (residents.withKey(key) !== undefined || residents.unsettledKeys.has(key)) return answer({});
    mailroom.noteWhereabouts(key);
    residents.unsettledKeys.add(key);
    const finish = (result: Answer): void => {
      mailroom.settleKey(key);
      answer(result);
    };
    const demand = { [typeOfKey(key)]: 1 };
    const refusal = this.needs.whyNotStart(typeOfKey(key), asker, claim.create) ?? residents.reserve(demand);
    if (refusal === undefined) {
      this.reserved.add(key);
      this.claims.add({ asker, claim, demand, finish });
    } else if (claim.create) finish({ failure: refusal });
    else void this.disown(asker, claim).then(() => finish({ failure: refusal }));
  }

  /**
   * If the store names this host as the owner of an object that is not here, no other host can claim the object until
   * this one gives it back.
   */
  private async disown(asker: MeshLink, claim: Claim): Promise<void> {
    const { session, incarnationId } = this.needs;
    const { locations } = await session.run((store, caller) => store.lookup(caller, [claim.key]));
    const [location] = locations;
    if (location?.owner !== incarnationId) return;
    const key = location.shared ? location.spot : claim.key;
    if (key !== claim.key) return new Promise((resolve) => this.activate(asker, { ...claim, key }, () => resolve()));
    const operation = session.newOperation();
    const [claimed] = await session.run((store, caller) => store.claim(caller, operation, [claim]));
    if (claimed?.kind === "claimed") await this.giveBack(claimed);
  }

  private async claim(activations: Activation[]): Promise<void> {
    const { session, residents } = this.needs;
    const operation = session.newOperation();
    // The store answers only as many claims as make a reply of bounded size.
    while (activations.length > 0) {
      const claims = activations.map(({ claim }) => claim);
      const results = await session.run((store, caller) => store.claim(caller, operation, claims));
      activations.splice(0, results.length).forEach((activation, index) => {
        residents.release(activation.demand);
        this.reserved.delete(activation.claim.key);
        this.onClaimed(activation, results[index] as Claimed);
      });
    }
  }

  private onClaimed({ asker, claim, finish }: Activation, claimed: Claimed): void {
    switch (claimed.kind) {
      case "absent":
        return finish({ owner: "" });
      case "full":
        return finish({ failure: this.needs.session.reportFull(`${claim.key} cannot be created`, false) });
      case "taken":
        return finish({ owner: claimed.owner });
      case "set-aside": {
        const message = `${claim.key} has killed or blocked its host, and is tried again in ${Math.ceil(claimed.remainingMs / 1_000)} s, or at once by another app version or after \`handover release\``;
        return finish({ failure: { ...failure("SetAside", message), fatalSend: claimed.send } });
      }
      case "member":
        return this.activate(asker, { key: claimed.root, create: false, appVersion: claim.appVersion }, (answer) => {
          const isHere = answer.owner === undefined && answer.failure === undefined;
          // The root may still be on its way in. The pause keeps the asker from spinning meanwhile.
          if (isHere && this.needs.residents.withKey(claim.key) === undefined)
            this.needs.scheduler.after(10, () => finish(answer));
          else finish(answer);
        });
      case "claimed": {
        const keptId = claimed.first?.id;
        const tookFirst = keptId !== undefined && keptId !== creationId && keptId === claim.first?.id;
        const done = (failed?: Failure): void => finish(failed ? { failure: failed } : { tookFirst });
        const shedding = shedMembers(this.needs, claimed);
        return shedding === undefined
          ? this.install(claimed, done)
          : void shedding.then((rest) => this.install(rest, done));
      }
    }
  }

  private install(claimed: ClaimedUnit, done: (failed?: Failure) => void): void {
    const { residents, lives, loader, mailroom, router, scheduler, observer, log } = this.needs;
    const { epoch, objects, members, crashes, cause } = claimed;
    const giveBack = (failed: Failure): void => {
      log.warn({ key: objects[0]?.key, cause: failed.message }, "a unit could not be restored, and stays in the store");
      void this.giveBack(claimed).then(() => done(failed));
    };
    // A member that left here for a host that has since died is still frozen here, until its move has been settled.
    if (objects.some(({ key }) => residents.withKey(key) !== undefined)) {
      return giveBack(failure("TargetUnavailable", "the host has not settled an earlier move of the unit"));
    }
    const unit = residents.prepare(objects.map((object) => ({ ...object, epoch })));
    if (unit === undefined)
      return giveBack(failure("StateIncompatible", "the host lacks the type of one of the Spot's members"));
    if (objects.length > 1) {
      // Only the claim has told how many members come with the Spot. A member with a claim of its own under way has
      // already reserved its room.
      const demand = demandOf(unit.objects().filter(({ key }) => !this.reserved.has(key)));
      const refusal = residents.reserve(demand);
      if (refusal !== undefined) return giveBack(refusal);
      residents.release(demand);
    }
    const backlog = readBacklog(claimed, unit);
    if ("code" in backlog) return giveBack(backlog);
    if (crashes > 0) unit.stableAtMs = scheduler.now() + suspectMs;
    residents.addUnit(unit);
    this.needs.lease.onUnitsArrived();
    for (const { key } of objects) mailroom.noteWhereabouts(key);
    const contents = objects.map(({ snapshot, legacy, imported }, index) => ({
      legacy,
      imported,
      image: snapshot?.bytes,
      checkpointAgeMs: snapshot?.ageMs,
      members: index === 0 ? [...members] : undefined,
    }));
    const circumstances = { tracedMs: tracedMsAfter(crashes), unstarted: claimed.first?.id === creationId };
    loader.load(unit, contents, causes[cause], circumstances, (failed) => {
      if (unit.isGone) return done();
      if (failed !== undefined) {
        lives.remove(unit.root);
        return giveBack(failure("StateIncompatible", failed.message));
      }
      observer?.activated(cause);
      router.adoptOutbox(unit.objects(), backlog.outbox);
      // The store keeps a first message until it has run. The other requests now depend on this host.
      const takenUp = unit.mailbox.filter(({ isFirst }) => !isFirst);
      mailroom.announceCarried(takenUp, this.needs.incarnationId);
      lives.open(unit);
      if (cause !== "new") this.needs.memberships.onArrived([unit]);
      done();
    });
  }

  private giveBack({ objects, epoch, backlog, cause }: ClaimedUnit): Promise<void> {
    const parking = { objects: objects.map(({ key }) => ({ key, epoch })), backlog, crashed: cause !== "parked" };
    return this.needs.session.run((store, caller) => store.park(caller, [parking]));
  }
}

/**
 * Takes the place of a first message in a record that was claimed for `create`, until the first save. A sidecar that
 * does not know the mark runs it, which ends an object that has not started.
 */
function creationMark(key: string): Claim["first"] {
  const call = { key, handler: "$expire", mayRetire: true };
  return { id: creationId, bytes: encode(EntryFormat, createEntry({ call, first: true })) };
}

/** Fills the unit's mailbox from the store. */
function readBacklog({ backlog: stored, first }: ClaimedUnit, unit: Unit): Backlog | Failure {
  try {
    const backlog = stored === undefined ? createBacklog({}) : BacklogFormat.decode(stored);
    if (first !== undefined && first.id !== creationId) backlog.mailbox.unshift(EntryFormat.decode(first.bytes));
    return fillMailbox(unit, backlog.mailbox) ?? backlog;
  } catch (error) {
    return failure("StateIncompatible", `the stored messages of ${unit.root.key} cannot be read: ${messageOf(error)}`);
  }
}
