import { HandoverError } from "../../../common/error.ts";
import { StoredUnitFormat } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import type { StoredUnit } from "../../../proto/gen/handover/backup/v1/backup_pb.ts";
import type { ConnectionFlags } from "../fleet.ts";
import { type CommandReport, quoted, someOf } from "../text.ts";
import { destinationAt, onDisk, openSource, Spool } from "./disk.ts";
import { exportUnits } from "./export.ts";
import { checkFile, writeFile } from "./file.ts";
import { existingAmong, importUnits, type ListedUnit, rouse } from "./import.ts";
import { purgeObjects } from "./purge.ts";
import { withReach } from "./reach.ts";
import { Census, isInScope, nothingIn, pagesOf, readScope } from "./scope.ts";

export interface ExportFlags extends ConnectionFlags {
  readonly file: string;
}

export interface ImportFlags extends ExportFlags {
  readonly overwrite?: boolean;
  readonly skipExisting?: boolean;
  readonly dryRun?: boolean;
}

export interface PurgeFlags extends ConnectionFlags {
  readonly yes?: boolean;
}

const keysOf = (units: readonly Pick<ListedUnit, "keys">[]): string[] => units.flatMap(({ keys }) => keys);

export function exportTo(what: string | undefined, flags: ExportFlags): Promise<CommandReport> {
  const { file } = flags;
  const name = file === "-" ? "standard output" : quoted(file);
  return onDisk(`write ${name}`, async () => {
    const scope = readScope(what);
    const destination = destinationAt(file);
    const spool = new Spool(destination.folder);
    const beganAt = new Date().toISOString();
    const { units, strays, fleet } = await withReach(flags, async ({ entry }, fleet) => ({
      ...(await exportUnits(entry, scope, (unit) => spool.keep(unit))),
      fleet,
    }));
    if (units.length === 0 && what !== undefined) throw nothingIn("the store", scope);
    function* decoded(): Generator<StoredUnit> {
      for (const { handle } of units) yield StoredUnitFormat.decode(handle());
    }
    await destination.write(writeFile(decoded(), { fleet, beganAt }));

    const census = new Census().add(keysOf(units));
    const summary = `Exported ${census.toString()} to ${name}.`;
    const note =
      strays.length === 0
        ? undefined
        : `These kept changing rooms, and are each from another instant than a room that lists them: ${someOf(strays)}.`;
    if (file === "-") return { json: undefined, lines: [], note: note === undefined ? summary : `${summary} ${note}` };
    const json = { file, fleet, units: units.length, objects: census.objects, types: census.types, strays };
    return { json, lines: [summary], note };
  });
}

export async function importFrom(what: string | undefined, flags: ImportFlags): Promise<CommandReport> {
  const { file, overwrite = false, skipExisting = false, dryRun = false } = flags;
  const scope = readScope(what);
  const name = file === "-" ? "standard input" : quoted(file);
  const { units: all, end } = await onDisk(`read ${name}`, async () => checkFile(await openSource(file), name));
  const chosen = all.filter(({ keys }) => keys.some((key) => isInScope(scope, key)));
  if (chosen.length === 0 && what !== undefined) throw nothingIn(name, scope);

  return withReach(flags, async (reach) => {
    const existing = await existingAmong(reach.entry, keysOf(chosen));
    if (existing.size > 0 && !overwrite && !skipExisting) {
      throw new HandoverError(
        "AlreadyExists",
        `nothing was imported, since the fleet has ${someOf([...existing])}. Add --overwrite to replace what exists, or --skip-existing to keep it`,
      );
    }
    const isSkipped = ({ keys }: ListedUnit): boolean => skipExisting && keys.some((key) => existing.has(key));
    const [wanted, skipped] = [chosen.filter((unit) => !isSkipped(unit)), chosen.filter(isSkipped)];
    const imported = new Census().add(dryRun ? keysOf(wanted) : []);
    let late: ListedUnit[] = [];
    if (!dryRun) {
      try {
        late = await importUnits(reach, wanted, overwrite, ({ keys }) => imported.add(keys));
        // The skipped units too, since an import that was interrupted may have left their timers asleep.
        await rouse(reach.entry, chosen);
      } catch (cause) {
        const advice = overwrite || skipExisting ? "Run it again" : "Run it again with --skip-existing";
        throw partly(cause, `The import stopped after ${imported.toString()}, whose timers sleep. ${advice}`);
      }
    }

    const left = keysOf([...skipped, ...late]);
    const overwritten = overwrite ? [...existing] : [];
    const lines = [
      `${dryRun ? "Would import" : "Imported"} ${imported.toString()}, exported from ${quoted(end.fleet)} at ${end.beganAt}.`,
      ...(overwritten.length > 0 ? [`${dryRun ? "Would overwrite" : "Overwrote"} ${someOf(overwritten)}.`] : []),
      ...(left.length > 0 ? [`${dryRun ? "Would skip" : "Skipped"} ${someOf(left)}.`] : []),
    ];
    const { objects, types } = imported;
    const json = { dryRun, objects, types, overwritten: overwritten.length, skipped: left.length };
    const failed = late.length > 0 && !skipExisting;
    const note = failed ? "Those were started during the import. Add --overwrite to replace them." : undefined;
    return { json, lines, note, failed };
  });
}

export async function purge(what: string | undefined, flags: PurgeFlags): Promise<CommandReport> {
  const scope = readScope(what);
  const isConfirmed = flags.yes === true || scope.key !== undefined;
  return withReach(flags, async (reach, fleet) => {
    const census = new Census();
    if (isConfirmed) {
      await purgeObjects(reach, scope, census).catch((cause: unknown) => {
        throw partly(cause, `The purge stopped after ${census.toString()}. Run it again`);
      });
    } else for await (const page of pagesOf(reach.entry, scope)) census.add(page.map(({ key }) => key));
    if (census.objects === 0 && what !== undefined) throw nothingIn("the store", scope);
    return {
      json: { fleet, purged: isConfirmed, objects: census.objects, types: census.types },
      lines: [`${isConfirmed ? "Purged" : "Would purge"} ${census.toString()} from ${quoted(fleet)}.`],
      note: isConfirmed ? undefined : "Nothing was removed. Add --yes to remove them for good.",
      failed: !isConfirmed,
    };
  });
}

function partly(cause: unknown, progress: string): unknown {
  return cause instanceof HandoverError
    ? new HandoverError(cause.code, `${cause.message}. ${progress}`, { cause })
    : cause;
}
