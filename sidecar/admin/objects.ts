import { create } from "@bufbuild/protobuf";
import type { Clock } from "../../common/clock.ts";
import { type Failure, fromFailure, HandoverError } from "../../common/error.ts";
import { idOfKey, isTypeName, keyOf, typeNameRule, typeOfKey } from "../../common/key.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import * as wire from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { Kind, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { typesOf } from "../lifecycle/drain.ts";
import { blocked } from "../lifecycle/progress.ts";
import { chooseTargets } from "../lifecycle/targets.ts";
import type { MoveUnits } from "../lifecycle/unit-mover.ts";
import type { Memberships } from "../membership/memberships.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Settings } from "../settings.ts";
import type { Location } from "../store/store.ts";
import { isFree, isFrozen } from "../units/life.ts";
import type { Residents } from "../units/residents.ts";
import type { Unit } from "../units/unit.ts";
import type { Inspections } from "./inspections.ts";

const storeTimeoutMs = 5_000;
const defaultPage = 100;
const largestPage = 1_000;
const handlersNamed = 10;

interface ObjectsAdminNeeds {
  readonly settings: Settings;
  readonly scheduler: Scheduler;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly router: Router;
  readonly memberships: Memberships;
  /** Unlike the scheduler, it goes on after the incarnation has ended. */
  readonly clock: Clock;
  readonly moveUnits: MoveUnits;
  readonly inspections: Inspections;
}

/** The admin service's work on single objects. */
export class ObjectsAdmin {
  private readonly needs: ObjectsAdminNeeds;

  constructor(needs: ObjectsAdminNeeds) {
    this.needs = needs;
  }

  /** A person is waiting, so the store gets only a few seconds to answer. */
  askStore<Answer>(answer: Promise<Answer>): Promise<Answer> {
    const { clock, session } = this.needs;
    return new Promise((resolve, reject) => {
      const cancel = clock.after(storeTimeoutMs, () =>
        reject(new HandoverError("StoreUnavailable", `the store did not answer: ${session.trouble ?? "it timed out"}`)),
      );
      answer.finally(cancel).then(resolve, reject);
    });
  }

  async list({ type, cursor, limit }: wire.ListObjectsRequest): Promise<wire.ListObjectsResponse> {
    if (!isTypeName(type))
      throw new HandoverError("InvalidArgument", `the type ${JSON.stringify(type)} is not ${typeNameRule}`);
    const size = Math.min(limit || defaultPage, largestPage);
    const page = await this.askStore(this.needs.session.run((store, caller) => store.list(caller, type, cursor, size)));
    const objects = await this.describe(page);
    return create(wire.ListObjectsResponseSchema, { objects, cursor: page.length === size ? page.at(-1)?.key : "" });
  }

  async inspect({ key, focus }: wire.InspectRequest): Promise<wire.InspectResponse> {
    const [location] = await this.describe([await this.locate(key)]);
    const resident = this.needs.residents.withKey(key);
    if (resident === undefined) return create(wire.InspectResponseSchema, { location });
    const { unit, slot } = resident;
    return create(wire.InspectResponseSchema, {
      location,
      phase: phaseOf(unit),
      queuedMessages: unit.mailbox.length,
      unitObjects: unit.objects().map((object) => object.key),
      nextHandlers: unit.mailbox.slice(0, handlersNamed).map(({ call }) => call.handler),
      ...(focus && (await this.needs.inspections.ask(slot, focus))),
    });
  }

  async move({ keys, count, targetHost, timeoutMs }: wire.MoveRequest): Promise<wire.RelocateResponse> {
    const { residents, settings, directory, moveUnits } = this.needs;
    const unitOf = (key: string): Unit => {
      const unit = residents.withKey(key)?.unit;
      if (unit === undefined) throw new HandoverError("NotFound", `${key} is not on the host ${settings.hostId}`);
      return unit;
    };
    await this.askStore(directory.refresh());
    const units = keys.length > 0 ? [...new Set(keys.map(unitOf))] : anyUnits(residents.units, count);
    const rule = targetHost === "" ? { version: settings.appVersion } : { hostId: targetHost, takesTrial: true };
    // A drain would wait for a target to appear, and a person wants to hear at once that there is none.
    const [source, hosts] = [this.needs.profile.info(), [...directory.hosts.values()]];
    const lacks = (unit: Unit): boolean => "reason" in chooseTargets(source, typesOf(unit), hosts, rule);
    const choice = units[0] && chooseTargets(source, typesOf(units[0]), hosts, rule);
    if (choice && "reason" in choice && units.every(lacks)) return blocked(choice, units.length);
    return moveUnits(units, rule, { motive: Motive.PLACEMENT, withinMs: timeoutMs || defaultTimeoutMs, waits: true });
  }

  /** Destroys the object through its own close hook if some host can run it, and otherwise straight in the store. */
  async destroy(key: string, wanted: number): Promise<void> {
    const { router, directory, scheduler, session } = this.needs;
    const { generation } = await this.locate(key);
    if (wanted !== 0 && wanted !== generation) {
      throw new HandoverError("StaleGeneration", `generation ${wanted} of ${key} has been destroyed`);
    }
    await this.askStore(directory.refresh());
    const type = [...directory.hosts.values()]
      .find(({ types }) => types.has(typeOfKey(key)))
      ?.types.get(typeOfKey(key));
    const deadlineMs = scheduler.now() + defaultTimeoutMs;
    let failed: Failure | undefined;
    while (type !== undefined) {
      const toSpot = type.kind !== Kind.ACTOR;
      const call = createCall({
        key,
        generation,
        toSpot,
        handler: "$destroy",
        start: Start.NEVER,
        mayRetire: true,
        wantsReply: true,
      });
      failed = await new Promise((resolve) => router.submitOwn(call, undefined, deadlineMs - scheduler.now(), resolve));
      if (failed === undefined || failed.code === "NotFound" || failed.code === "StaleGeneration") return;
      if (failed.code === "SetAside" || failed.code === "StateIncompatible") break;
      if (failed.code !== "SpotClosing" || scheduler.now() >= deadlineMs) throw fromFailure(failed);
      await scheduler.sleep(20);
    }
    const location = await this.locate(key);
    if (location.generation !== generation) return;
    const discarding = session.run((store, caller) => store.discard(caller, { key, epoch: location.epoch }));
    if (!(await this.askStore(discarding)))
      throw new HandoverError("Busy", `${key} has just been started by a host, so try again`);
    if (!location.shared) this.needs.memberships.onDestroyed(location);
  }

  /** Releases the object's unit, and has it started. */
  async release(key: string): Promise<boolean> {
    const { session, router } = this.needs;
    const location = await this.locate(key);
    const root = location.shared ? await this.locate(location.spot) : location;
    if (root.setAsideFor === undefined) return false;
    await this.askStore(session.run((store, caller) => store.release(caller, root.key)));
    router.locator.wake(root.key);
    return true;
  }

  private async locate(key: string): Promise<Location> {
    if (!key.includes("/"))
      throw new HandoverError("InvalidArgument", `${JSON.stringify(key)} is not of the form TYPE/ID`);
    const checked = keyOf(typeOfKey(key), idOfKey(key));
    const { locations } = await this.askStore(
      this.needs.session.run((store, caller) => store.lookup(caller, [checked])),
    );
    if (locations[0] === undefined) throw new HandoverError("NotFound", `${key} does not exist`);
    return locations[0];
  }

  private async describe(locations: readonly Location[]): Promise<wire.ObjectLocation[]> {
    const { hosts } = this.needs.directory;
    if (locations.some(({ owner }) => owner !== "" && !hosts.has(owner)))
      await this.askStore(this.needs.directory.refresh());
    return locations.map(({ key, generation, epoch, spot, owner, setAsideFor }) => {
      const hostId = hosts.get(owner)?.info.hostId;
      return create(wire.ObjectLocationSchema, {
        key,
        generation,
        epoch,
        spot,
        hostId,
        setAside: setAsideFor !== undefined,
      });
    });
  }
}

/** Units that can move now and hold at most `objects` in all. */
function anyUnits(units: Iterable<Unit>, objects: number): Unit[] {
  const chosen: Unit[] = [];
  let room = objects;
  for (const unit of units) {
    const size = 1 + (unit.members?.size ?? 0);
    if (size > room || !isFree(unit.life) || unit.isPinned) continue;
    chosen.push(unit);
    room -= size;
  }
  return chosen;
}

/** The admin service tells fewer phases apart than a unit's life has. */
function phaseOf({ life }: Unit): string {
  return isFrozen(life) ? "frozen" : life.phase === "withdrawing" ? "stopping" : life.phase;
}
