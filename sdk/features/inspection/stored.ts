import { decodeWithStandIns } from "../../codec/stand-ins.ts";
import { contents, readImage, statesIn } from "../../core/image.ts";
import type { Schema } from "../../core/schema.ts";
import { rosterSchema } from "../membership/formats.ts";
import { sessionsSchema } from "../sessions/formats.ts";
import { timerSchema, writtenTimersSchema } from "../timers/formats.ts";
import { type Insides, insidesOf, type Wanted } from "./insides.ts";

interface Stored {
  readonly key: string;
  readonly image: Uint8Array;
}

/**
 * What is inside an object of a stored unit, whose root comes first. Its times count from when the image was taken.
 * Undefined if the object has never been saved.
 */
export function storedInsidesOf(unit: readonly Stored[], key: string, wanted: Wanted): Insides | undefined {
  const saved = unit.filter(({ image }) => image.length > 0);
  const object = saved.find((each) => each.key === key);
  if (object === undefined) return undefined;
  const image = readImage(object.image);
  const [, state] = statesIn(image)[0] ?? [];
  const streams = (object === unit[0] ? saved : [object]).flatMap((each) =>
    (partOf(each, "sessions", sessionsSchema)?.outlets ?? []).map((kept) => [kept.member || each.key, kept] as const),
  );
  const whyNoState = image.content === contents.blank ? "It has not started" : 'Its policy is "recreate"';
  const facts = {
    key,
    now: 0,
    stateVersion: image.version,
    state: state && { value: decodeWithStandIns(state) },
    timers: (partOf(object, "timers", writtenTimersSchema) ?? []).map((written) => timerSchema.read(written, 0)),
    roster: partOf(object, "roster", rosterSchema),
    streams,
    notes: state === undefined ? [`${whyNoState}, so the store has no state of it.`] : [],
  };
  return insidesOf(facts, wanted);
}

function partOf<Part>({ image }: Stored, name: string, schema: Schema<Part>): Part | undefined {
  const written = readImage(image).parts?.[name];
  return written === undefined ? undefined : schema.read(written, 0);
}
