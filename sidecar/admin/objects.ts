import { create } from "@bufbuild/protobuf";
import { type Failure, fromFailure, HandoverError } from "../../common/error.ts";
import { idOfKey, isTypeName, keyOf, typeNameRule, typeOfKey } from "../../common/key.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import * as wire from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { Kind, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import { Drain, typesOf } from "../lifecycle/drain.ts";
import { blocked, Progress } from "../lifecycle/progress.ts";
import { awaitDrain, isPassing } from "../lifecycle/relocation.ts";
import { chooseTargets } from "../lifecycle/targets.ts";
import type { Location } from "../store/store.ts";
import type { Unit } from "../units/unit.ts";

const storeTimeoutMs = 5_000;
const defaultPage = 100;
const largestPage = 1_000;

/** A person is waiting, so the store gets a few seconds and not for ever. */
export function askStore<Answer>({ environment, session }: Host, answer: Promise<Answer>): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const cancel = environment.clock.after(storeTimeoutMs, () =>
      reject(new HandoverError("StoreUnavailable", `the store did not answer: ${session.trouble ?? "it timed out"}`)),
    );
    answer.finally(cancel).then(resolve, reject);
  });
}

export async function listObjects(
  host: Host,
  { type, cursor, limit }: wire.ListObjectsRequest,
): Promise<wire.ListObjectsResponse> {
  if (!isTypeName(type))
    throw new HandoverError("InvalidArgument", `the type ${JSON.stringify(type)} is not ${typeNameRule}`);
  const size = Math.min(limit || defaultPage, largestPage);
  const page = await askStore(
    host,
    host.session.run((store, caller) => store.list(caller, type, cursor, size)),
  );
  const objects = await describe(host, page);
  return create(wire.ListObjectsResponseSchema, { objects, cursor: page.length === size ? page.at(-1)?.key : "" });
}

export async function inspectObject(host: Host, key: string): Promise<wire.InspectResponse> {
  const [location] = await describe(host, [await locate(host, key)]);
  const unit = host.residents.withKey(key)?.unit;
  const unitObjects = unit?.objects().map((object) => object.key);
  return create(wire.InspectResponseSchema, {
    location,
    phase: unit?.phase,
    queuedMessages: unit?.mailbox.length,
    unitObjects,
  });
}

export async function moveUnits(
  host: Host,
  { keys, count, targetHost, timeoutMs }: wire.MoveRequest,
): Promise<wire.RelocateResponse> {
  const { residents, scheduler, settings, directory } = host;
  const unitOf = (key: string): Unit => {
    const unit = residents.withKey(key)?.unit;
    if (unit === undefined) throw new HandoverError("NotFound", `${key} is not on the host ${settings.hostId}`);
    return unit;
  };
  const progress = new Progress(scheduler.now());
  const endMs = scheduler.now() + (timeoutMs || defaultTimeoutMs);
  const deadlineMs = (): number => endMs;
  await askStore(host, directory.refresh());
  const units = keys.length > 0 ? [...new Set(keys.map(unitOf))] : anyUnits(residents.units, count);
  const excludedHosts = new Set<string>();
  const rule =
    targetHost === "" ? { version: settings.appVersion, excludedHosts } : { hostId: targetHost, excludedHosts };
  // A drain would wait for a target to appear, and a person wants to hear at once that there is none.
  const [source, hosts] = [host.info(), [...directory.hosts.values()]];
  const lacks = (unit: Unit): boolean => "reason" in chooseTargets(source, typesOf(unit), hosts, rule);
  const choice = units[0] && chooseTargets(source, typesOf(units[0]), hosts, rule);
  if (choice && "reason" in choice && units.every(lacks)) return blocked(choice, units.length);
  const drain = new Drain(host, {
    units,
    rule: () => rule,
    waitsFor: isPassing,
    parksAtSafePoint: false,
    deadlineMs,
    progress,
  });
  const obstacle = await awaitDrain(host, drain, deadlineMs, () => undefined);
  const remaining = units.filter(({ phase }) => phase !== "gone").length;
  return progress.report(
    scheduler.now(),
    remaining,
    obstacle ? wire.Outcome.BLOCKED : wire.Outcome.RELOCATED,
    obstacle,
  );
}

/** Units that can move now and hold at most `objects` in all. */
function anyUnits(units: Iterable<Unit>, objects: number): Unit[] {
  const chosen: Unit[] = [];
  let room = objects;
  for (const unit of units) {
    const size = 1 + (unit.members?.size ?? 0);
    if (size > room || !unit.isFree || unit.isPinned) continue;
    chosen.push(unit);
    room -= size;
  }
  return chosen;
}

/** Through the object's own close hook where some host can run it, and else straight in the store. */
export async function destroyObject(host: Host, key: string, wanted: number): Promise<void> {
  const { router, directory, scheduler, session } = host;
  const { generation } = await locate(host, key);
  if (wanted !== 0 && wanted !== generation) {
    throw new HandoverError("StaleGeneration", `generation ${wanted} of ${key} has been destroyed`);
  }
  await askStore(host, directory.refresh());
  const type = [...directory.hosts.values()].find(({ types }) => types.has(typeOfKey(key)))?.types.get(typeOfKey(key));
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
  const { epoch, generation: current } = await locate(host, key);
  if (current !== generation) return;
  if (
    await askStore(
      host,
      session.run((store, caller) => store.discard(caller, { key, epoch })),
    )
  )
    return;
  throw new HandoverError("Busy", `${key} has just been started by a host, so try again`);
}

async function locate(host: Host, key: string): Promise<Location> {
  if (!key.includes("/"))
    throw new HandoverError("InvalidArgument", `${JSON.stringify(key)} is not of the form TYPE/ID`);
  const checked = keyOf(typeOfKey(key), idOfKey(key));
  const { locations } = await askStore(
    host,
    host.session.run((store, caller) => store.lookup(caller, [checked])),
  );
  if (locations[0] === undefined) throw new HandoverError("NotFound", `${key} does not exist`);
  return locations[0];
}

async function describe(host: Host, locations: readonly Location[]): Promise<wire.ObjectLocation[]> {
  const { hosts } = host.directory;
  if (locations.some(({ owner }) => owner !== "" && !hosts.has(owner))) await askStore(host, host.directory.refresh());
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
