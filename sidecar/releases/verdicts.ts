// Changes to a fleet's verdicts. Each returns the same object if it has nothing to change.
import { isDeepStrictEqual } from "node:util";
import { releaseOf } from "../../common/standing.ts";
import { createRelease, createVerdicts } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import { type Release, Verdict, type Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { createFailure, createTypeInfo } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { HostInfo, TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";

export interface Ruling {
  readonly accepts: boolean;
  readonly reason: "Passed" | "Untried" | "OneWay" | "HandlerErrors" | "Crashed" | "Hung" | "RestoreFailed" | "ByHand";
  readonly detail: string;
}

/** A release, as some host runs it. */
export type Subject = Pick<Release, "name" | "types">;

export const noVerdicts: Verdicts = createVerdicts({});
/** A release that is forgotten is tried again. */
const releasesKept = 100;
/** For each type. */
const formsKept = 10;

/** Services that have no type in common may well have the same version, and each has a verdict of its own. */
export function findRelease({ releases }: Verdicts, subject: Subject): Release | undefined {
  return releases.find((release) => release.name === subject.name && overlaps(release, subject));
}

export function subjectOf(info: HostInfo): Subject {
  return { name: releaseOf(info), types: info.offering?.types.map(({ name }) => name) ?? [] };
}

export function withRuling(
  verdicts: Verdicts,
  { name, types }: Subject,
  { accepts, reason, detail }: Ruling,
): Verdicts {
  const verdict = accepts ? Verdict.ACCEPTED : Verdict.REJECTED;
  const cause = createFailure({ code: reason, message: detail });
  return withRelease(verdicts, createRelease({ name, verdict, cause, types }));
}

/** Notes that an incarnation goes on trial, or with `isTried` false that it stops in good order. */
export function withTried(verdicts: Verdicts, subject: Subject, incarnation: string, isTried: boolean): Verdicts {
  const release = findRelease(verdicts, subject) ?? createRelease(subject);
  if (release.verdict !== Verdict.UNSPECIFIED || release.triedOn.includes(incarnation) === isTried) return verdicts;
  const others = release.triedOn.filter((each) => each !== incarnation);
  return withRelease(verdicts, { ...release, triedOn: isTried ? [...others, incarnation] : others });
}

/** Objects are about to get the fields of these types. */
export function withForms(verdicts: Verdicts, offered: readonly TypeInfo[]): Verdicts {
  const added = offered.filter((type) => !verdicts.earlierTypes.some((each) => isSameForm(each, type))).map(formOf);
  if (added.length === 0) return verdicts;
  const all = [...verdicts.earlierTypes, ...added];
  const isRecent = (type: TypeInfo, index: number): boolean =>
    all.slice(index).filter(({ name }) => name === type.name).length <= formsKept;
  return { ...verdicts, earlierTypes: all.filter(isRecent) };
}

/** A host of an accepted release begins to serve, so its types are what the fleet holds from now on. */
export function withServing(verdicts: Verdicts, subject: Subject, offered: readonly TypeInfo[]): Verdicts {
  const release = findRelease(verdicts, subject);
  if (release?.verdict !== Verdict.ACCEPTED) return verdicts;
  const isKnown = (type: TypeInfo): boolean => verdicts.types.some((each) => isSameForm(each, type));
  const removedTypes = verdicts.removedTypes.filter((type) => !subject.types.includes(type));
  if (isLatest(verdicts, subject) && offered.every(isKnown) && removedTypes.length === verdicts.removedTypes.length)
    return verdicts;
  const types = [...verdicts.types.filter((type) => !subject.types.includes(type.name)), ...offered.map(formOf)];
  const latest = { ...release, types: [...new Set([...release.types, ...subject.types])] };
  return withForms({ ...withRelease(verdicts, latest), types, removedTypes }, offered);
}

export function withRemoved(verdicts: Verdicts, types: readonly string[]): Verdicts {
  const added = types.filter((type) => !verdicts.removedTypes.includes(type));
  return added.length === 0 ? verdicts : { ...verdicts, removedTypes: [...verdicts.removedTypes, ...added] };
}

/** The accepted release that one with these types most likely replaces: the most alike, and of those the latest. */
export function predecessorOf({ releases }: Verdicts, types: readonly string[]): Release | undefined {
  const likeness = (release: Release): number =>
    release.types.filter((type) => types.includes(type)).length / new Set([...release.types, ...types]).size;
  return releases
    .filter((release) => release.verdict === Verdict.ACCEPTED && likeness(release) > 0)
    .sort((a, b) => likeness(a) - likeness(b))
    .at(-1);
}

/** Whether a person has accepted the release, and no other has served its types since. It then skips the check. */
export function isPromoted(verdicts: Verdicts, subject: Subject): boolean {
  const release = findRelease(verdicts, subject);
  return release?.verdict === Verdict.ACCEPTED && release.cause?.code === "ByHand" && isLatest(verdicts, subject);
}

/** Whether no release that has one of its types has been accepted or taken up after it. */
export function isLatest(verdicts: Verdicts, subject: Subject): boolean {
  const release = findRelease(verdicts, subject);
  const later = release === undefined ? [] : verdicts.releases.slice(verdicts.releases.indexOf(release) + 1);
  return !later.some((each) => each.verdict === Verdict.ACCEPTED && overlaps(each, subject));
}

function overlaps(one: Subject, other: Subject): boolean {
  return one.types.some((type) => other.types.includes(type));
}

function withRelease(verdicts: Verdicts, release: Release): Verdicts {
  const others = verdicts.releases.filter((each) => each.name !== release.name || !overlaps(each, release));
  return { ...verdicts, releases: [...others.slice(1 - releasesKept), release] };
}

/** What a type says about its state. */
function formOf({ name, kind, shape, reads, writes, classes }: TypeInfo): TypeInfo {
  return createTypeInfo({ name, kind, shape, reads, writes, classes });
}

function isSameForm(a: TypeInfo, b: TypeInfo): boolean {
  return isDeepStrictEqual(formOf(a), formOf(b));
}
