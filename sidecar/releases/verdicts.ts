// Changes to a fleet's verdicts. Each returns the same object if it has nothing to change.
import { createRelease, createVerdicts } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import { type Release, Verdict, type Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { createFailure } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";

export interface Ruling {
  readonly accepts: boolean;
  readonly reason: "Passed" | "Untried" | "OneWay" | "HandlerErrors" | "Crashed" | "Hung" | "RestoreFailed" | "ByHand";
  readonly detail: string;
}

export const noVerdicts: Verdicts = createVerdicts({});
/** A release that is forgotten is tried again. */
const releasesKept = 100;

export function findRelease({ releases }: Verdicts, name: string): Release | undefined {
  return releases.find((release) => release.name === name);
}

export function withRuling(verdicts: Verdicts, name: string, types: readonly string[], ruling: Ruling): Verdicts {
  const { accepts, reason, detail } = ruling;
  const verdict = accepts ? Verdict.ACCEPTED : Verdict.REJECTED;
  const cause = createFailure({ code: reason, message: detail });
  return withRelease(verdicts, createRelease({ name, verdict, cause, types: [...types] }));
}

/** Notes that an incarnation goes on trial, or with `isTried` false that it stops in good order. */
export function withTried(
  verdicts: Verdicts,
  name: string,
  types: readonly string[],
  incarnation: string,
  isTried: boolean,
): Verdicts {
  const release = findRelease(verdicts, name) ?? createRelease({ name, types: [...types] });
  if (release.verdict !== Verdict.UNSPECIFIED || release.triedOn.includes(incarnation) === isTried) return verdicts;
  const others = release.triedOn.filter((each) => each !== incarnation);
  return withRelease(verdicts, { ...release, triedOn: isTried ? [...others, incarnation] : others });
}

/** A host of an accepted release begins to serve, so its types are what the fleet holds from now on. */
export function withServing(verdicts: Verdicts, name: string, offered: readonly TypeInfo[]): Verdicts {
  const release = findRelease(verdicts, name);
  if (release?.verdict !== Verdict.ACCEPTED) return verdicts;
  const names = offered.map((type) => type.name);
  const own = offered.map((type) => ({ ...type, handlers: [], capacity: 0 }));
  const isKnown = (type: TypeInfo): boolean => verdicts.types.some((each) => isSameState(each, type));
  const removedTypes = verdicts.removedTypes.filter((type) => !names.includes(type));
  if (isLatest(verdicts, name) && own.every(isKnown) && removedTypes.length === verdicts.removedTypes.length)
    return verdicts;
  const types = [...verdicts.types.filter((type) => !names.includes(type.name)), ...own];
  return {
    ...withRelease(verdicts, { ...release, types: [...new Set([...release.types, ...names])] }),
    types,
    removedTypes,
  };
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
export function isPromoted(verdicts: Verdicts, name: string): boolean {
  const release = findRelease(verdicts, name);
  return release?.verdict === Verdict.ACCEPTED && release.cause?.code === "ByHand" && isLatest(verdicts, name);
}

/** Whether no release that has one of its types has been accepted or taken up after it. */
export function isLatest(verdicts: Verdicts, name: string): boolean {
  const release = findRelease(verdicts, name);
  const replaces = ({ verdict, types }: Release): boolean =>
    verdict === Verdict.ACCEPTED && types.some((type) => release?.types.includes(type));
  return release === undefined || !verdicts.releases.slice(verdicts.releases.indexOf(release) + 1).some(replaces);
}

function withRelease(verdicts: Verdicts, release: Release): Verdicts {
  const others = verdicts.releases.filter(({ name }) => name !== release.name);
  return { ...verdicts, releases: [...others.slice(1 - releasesKept), release] };
}

function isSameState(a: TypeInfo, b: TypeInfo): boolean {
  const formOf = ({ name, kind, shape, reads, writes, classes }: TypeInfo): string =>
    JSON.stringify([name, kind, shape, reads, writes, classes]);
  return formOf(a) === formOf(b);
}
