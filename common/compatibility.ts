import { Kind, type TypeInfo } from "../proto/gen/handover/model/v1/model_pb.ts";
import { compareShapes, readShape } from "./shape.ts";

// Whether one version of a type can take the objects of another.

const kindsInWords: Partial<Record<Kind, string>> = {
  [Kind.ACTOR]: "an Actor",
  [Kind.INSTANCE_SPOT]: "an Instance Spot",
  [Kind.SPOT_WIDE]: "a SpotWide Spot",
  [Kind.PER_ACTOR]: "a PerActor Spot",
};
const conflictsNamed = 5;

const versions = (listed: readonly number[]): readonly number[] => (listed.length === 0 ? [0] : listed);

/** Whether `writer` can give its state a version that `reader` understands. It looks at neither shapes nor classes. */
export function canRead(reader: TypeInfo, writer: TypeInfo): boolean {
  return (
    reader.kind === writer.kind && versions(writer.writes).some((version) => versions(reader.reads).includes(version))
  );
}

/**
 * Why `reader` cannot take the objects of `writer`, and what to write so that it can. Undefined if it can.
 * `classesInUse` are the classes whose instances those objects hold.
 */
export function whyUnreadable(reader: TypeInfo, writer: TypeInfo, classesInUse: readonly string[]): string | undefined {
  const cause =
    otherKind(reader, writer) ??
    noCommonVersion(reader, writer) ??
    missingClasses(reader, writer, classesInUse) ??
    conflictingShapes(reader, writer);
  return cause && `the type ${JSON.stringify(writer.name)} ${cause}`;
}

/**
 * Why `reader` cannot take an object that still has a field of the `earlier` release. What is true of `writer` too does not
 * count, since the fleet has been living with it.
 */
export function whyLeftoverUnreadable(reader: TypeInfo, writer: TypeInfo, earlier: TypeInfo): string | undefined {
  const version = versions(earlier.writes)[0];
  const retypedIn = (type: TypeInfo): string[] =>
    versions(type.reads)[0] === version ? compareShapes(readShape(earlier.shape), readShape(type.shape)).retyped : [];
  const [cause] = retypedIn(reader).filter((change) => !retypedIn(writer).includes(change));
  return (
    cause &&
    `the type ${JSON.stringify(reader.name)} has objects that keep a field of an earlier release, and ${cause}; give the field another name`
  );
}

export function readsUnconverted(reader: TypeInfo, writer: TypeInfo): boolean {
  return versions(reader.reads).includes(versions(writer.writes)[0]!);
}

function otherKind(reader: TypeInfo, writer: TypeInfo): string | undefined {
  if (reader.kind === writer.kind) return undefined;
  const [from, to] = [writer, reader].map(({ kind }) => kindsInWords[kind] ?? "another kind of object");
  return `changes from ${from} to ${to}; give the new type a name of its own`;
}

function noCommonVersion(reader: TypeInfo, writer: TypeInfo): string | undefined {
  if (canRead(reader, writer)) return undefined;
  const [written, read] = [versions(writer.writes)[0]!, versions(reader.reads)[0]!];
  // Older code knows nothing of a later version, so the conversion belongs in the later code.
  const missing = read > written ? `\`migrate.from[${written}]\`` : `\`migrate.to[${read}]\``;
  return (
    `has stateVersion ${written}, and the code that is to take it reads only ${versions(reader.reads).join(", ")}; ` +
    `add ${missing} to the code with \`stateVersion: ${Math.max(read, written)}\``
  );
}

function missingClasses(reader: TypeInfo, writer: TypeInfo, classesInUse: readonly string[]): string | undefined {
  // A 0.1.0 host tells neither its shapes nor its classes. Any later one tells a shape, if only "anything".
  if (reader.shape === "" && reader.classes.length === 0) return undefined;
  // Nothing says which classes are left in what `migrate.to` returns.
  if (!readsUnconverted(reader, writer)) return undefined;
  const missing = classesInUse.filter((name) => !reader.classes.includes(name));
  if (missing.length === 0) return undefined;
  return (
    `holds instances of ${missing.join(", ")}, which the code that is to take it lacks; ` +
    "list each in `classes` there, and keep the old name of a renamed class with `defineClass`"
  );
}

function conflictingShapes(reader: TypeInfo, writer: TypeInfo): string | undefined {
  const version = versions(writer.writes)[0]!;
  if (versions(reader.reads)[0] !== version || reader.shape === writer.shape) return undefined;
  const { conflicts } = compareShapes(readShape(writer.shape), readShape(reader.shape));
  if (conflicts.length === 0) return undefined;
  const more = conflicts.length > conflictsNamed ? `; and ${conflicts.length - conflictsNamed} more` : "";
  return (
    `changes its state with no migration: ${conflicts.slice(0, conflictsNamed).join("; ")}${more}; ` +
    `set \`stateVersion: ${version + 1}\`, and add \`migrate.from[${version}]\` and \`migrate.to[${version}]\``
  );
}
