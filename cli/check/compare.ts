import { whyUnreadable } from "../../common/compatibility.ts";
import { compareShapes, readShape, type Shape } from "../../common/shape.ts";
import { createTypeInfo } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { kinds } from "../../sdk/core/catalogue.ts";
import type { AppDescription, TypeDescription } from "./description.ts";

export interface TypeVerdict {
  readonly type: string;
  /** Why the new version cannot take the old one's objects, and what to write. Undefined if it can. */
  readonly forward: string | undefined;
  /** The same for a rollback. */
  readonly back: string | undefined;
  /** Changes that are safe, or whose safety depends on how the app uses them. */
  readonly notes: readonly string[];
}

export function compareApps(old: AppDescription, next: AppDescription): TypeVerdict[] {
  const names = new Set([...old.types, ...next.types].map(({ name }) => name));
  return [...names].toSorted().map((type): TypeVerdict => {
    const [before, after] = [old, next].map(({ types }) => types.find(({ name }) => name === type));
    if (after === undefined) return { type, forward: removal(type), back: undefined, notes: [] };
    if (before === undefined) {
      const notes = ["is new; after a rollback its objects wait in the store, and calls to them fail"];
      return { type, forward: undefined, back: undefined, notes };
    }
    // Stored objects may hold any class of the old version. A class that is only just listed has to be able to pass.
    const forward = whyUnsafe(after, before, before.classes);
    const back = whyUnsafe(before, after, classesIn(readShape(after.shape)));
    return { type, forward, back, notes: [...(forward ? [] : stateNotes(before, after)), ...codeNotes(before, after)] };
  });
}

function removal(type: string): string {
  return (
    `the type ${JSON.stringify(type)} is removed, so no host could run its objects; ` +
    `keep it until they are destroyed or purged, and then pass --ignore ${type}`
  );
}

function whyUnsafe(reader: TypeDescription, writer: TypeDescription, classes: readonly string[]): string | undefined {
  const [version] = writer.writes;
  const keepsState = reader.policy !== "recreate" && writer.policy !== "recreate";
  if (keepsState && reader.reads[0] === version && (reader.policy === "adapter") !== (writer.policy === "adapter")) {
    return (
      `the type ${JSON.stringify(writer.name)} gains or loses an adapter, which changes what is saved; ` +
      `set \`stateVersion: ${version! + 1}\`, and add \`migrate.from[${version}]\` and \`migrate.to[${version}]\``
    );
  }
  return whyUnreadable(infoOf(reader), infoOf(writer), classes);
}

function infoOf({ name, mode, reads, writes, shape, classes }: TypeDescription): TypeInfo {
  return createTypeInfo({ name, kind: kinds[mode], reads, writes, shape, classes });
}

function classesIn(shape: Shape): string[] {
  if (typeof shape === "string") return [];
  const inner = [...shape.fields.values()].flatMap(classesIn);
  return [...new Set(shape.className === undefined ? inner : [shape.className, ...inner])];
}

function onlyIn<Item>(items: readonly Item[], others: readonly Item[]): Item[] {
  return items.filter((item) => !others.includes(item));
}

function noteOn(items: readonly (string | number)[], say: (list: string) => string): string[] {
  return items.length === 0 ? [] : [say(items.join(", "))];
}

function stateNotes(before: TypeDescription, after: TypeDescription): string[] {
  const isMigrated = before.reads[0] !== after.reads[0];
  const shape = readShape(after.shape);
  const { gained, lost } = compareShapes(isMigrated ? "anything" : readShape(before.shape), shape);
  const isOpaque =
    !isMigrated && after.policy !== "recreate" && (shape === "anything" || readShape(before.shape) === "anything");
  const losesState = after.policy === "recreate" && before.policy !== "recreate";
  return [
    ...noteOn(gained, (list) => `gains ${list}, which existing objects get from state()`),
    ...noteOn(lost, (list) => `loses ${list}, which existing objects keep for a rollback`),
    ...(isMigrated
      ? [`goes from stateVersion ${before.reads[0]} to ${after.reads[0]}; test the migrations themselves`]
      : []),
    ...(isOpaque
      ? ["has no known shape, as with an adapter or a state() that throws, so its fields were not compared"]
      : []),
    ...(losesState ? ['gets the policy "recreate", so its state is no longer saved'] : []),
    ...noteOn(
      onlyIn(before.reads, after.reads),
      (list) => `no longer reads stateVersion ${list}, which a parked object may have`,
    ),
    ...noteOn(
      onlyIn(after.classes, before.classes),
      (list) =>
        `gains the class ${list}; an object that holds one cannot be rolled back, so list a class one release before you store it`,
    ),
  ];
}

function codeNotes(before: TypeDescription, after: TypeDescription): string[] {
  const start = after.hooks.includes("onVersionChange")
    ? ""
    : "; to start it in existing objects, set it in onVersionChange";
  return [
    ...noteOn(
      onlyIn(before.handlers, after.handlers),
      (list) => `loses the handler ${list}; calls from the old version, and those still queued, fail as UnknownHandler`,
    ),
    ...noteOn(
      onlyIn(before.timers, after.timers),
      (list) => `loses the timer ${list}, which sleeps in objects that have it`,
    ),
    ...noteOn(
      onlyIn(after.timers, before.timers),
      (list) => `gains the timer ${list}, which sleeps after a rollback${start}`,
    ),
  ];
}
