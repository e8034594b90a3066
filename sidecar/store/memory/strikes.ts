import { type Blame, type Claimed, crashesAtStrike, setAsideMs, strikesToSetAside } from "../store.ts";
import type { ObjectRecord } from "./objects.ts";

export function strike(record: ObjectRecord, { appVersion, isCertain, send = "" }: Blame, now: number): void {
  const inRow = record.crashes > crashesAtStrike + 1 ? 1 : record.strikes + 1;
  record.strikes = Math.max(inRow, isCertain === true ? strikesToSetAside : 0);
  record.crashes = crashesAtStrike;
  const forMs = Math.min(setAsideMs.first * 2 ** (record.strikes - strikesToSetAside), setAsideMs.longest);
  const isAside = record.strikes >= strikesToSetAside;
  if (isAside) record.setAsideFor = appVersion;
  const versions = [...new Set(record.sentence?.versions).add(appVersion)];
  record.sentence = { until: isAside ? now + forMs : 0, send, versions };
}

/** The answer to a claim from this app version, for as long as the unit is set aside for it. */
export function refusalOf(
  { setAsideFor, sentence }: ObjectRecord,
  appVersion: string,
  now: number,
): Claimed | undefined {
  if (setAsideFor === undefined || sentence?.versions.includes(appVersion) !== true || sentence.until <= now)
    return undefined;
  return { kind: "set-aside", send: sentence.send, remainingMs: sentence.until - now };
}
