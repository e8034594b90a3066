import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stepWave } from "./wave.ts";

const folder = join(import.meta.dirname, "transcripts");
const failure = { code: "StateIncompatible", message: "" };
const numbers = (list = "") => (list === "" ? [] : list.split(",").map(Number));

// `stopped units=0,1 failures=2`
function parseEvent(line) {
  const [kind, ...words] = line.split(" ");
  const fields = Object.fromEntries(words.map((word) => word.split("=")));
  const failures = new Map(numbers(fields.failures).map((unit) => [unit, failure]));
  const [units, lost, won] = [fields.units, fields.lost, fields.won].map(numbers);
  return { kind, units, lost, won, failures, failure, sameEra: fields.era !== "new" };
}

function describeStep({ wave, effects }) {
  const units = (each) => (each.units ? ` ${each.units.join()}` : "");
  const done = effects.map(
    (effect) => `${effect.kind}${units(effect)}${effect.failure ? ` as ${effect.failure.code}` : ""}`,
  );
  return `    ${wave.phase}${units(wave)} [${done.join("; ")}]`;
}

// Indented lines are the expected output. `npm test -- --update` writes them again.
test.each(readdirSync(folder))("%s", async (name) => {
  let wave;
  const lines = readFileSync(join(folder, name), "utf8").split("\n");
  const replayed = lines.flatMap((line) => {
    if (line.startsWith(" ")) return [];
    if (line === "" || line.startsWith("#")) return line;
    const event = parseEvent(line);
    const step =
      event.kind === "offer" ? { wave: { phase: "offering", units: event.units }, effects: [] } : stepWave(wave, event);
    wave = step.wave;
    return [line, describeStep(step)];
  });
  await expect(replayed.join("\n")).toMatchFileSnapshot(join(folder, name));
});

test("whatever happens, each unit meets one fate, and none runs on after the cutover without a word", () => {
  const kinds = [
    "accepted",
    "stopped",
    "lingered",
    "restored",
    "swapped",
    "declined",
    "silence",
    "target-ended",
    "cancelled",
    "fenced",
  ];
  const happening = fc.record({ kind: fc.constantFrom(...kinds), some: fc.subarray([0, 1, 2]), sameEra: fc.boolean() });
  const ending = ["accepted", "lingered", "restored", "target-ended", "fenced"].map((kind) => ({
    kind,
    some: [],
    sameEra: true,
  }));
  const property = fc.property(fc.array(happening, { maxLength: 30, size: "max" }), (happenings) => {
    let wave = { phase: "offering", units: [0, 1, 2] };
    const fates = [];
    for (const { kind, some, sameEra } of [...happenings, ...ending]) {
      const open = some.filter((unit) => wave.units?.includes(unit) && !wave.stopped?.includes(unit));
      const failures = new Map(open.slice(2).map((unit) => [unit, failure]));
      const step = stepWave(wave, { kind, units: open.slice(0, 2), failures, failure, lost: some, won: some, sameEra });
      for (const effect of step.effects) {
        if (["stay", "lag", "hand-over", "abandon"].includes(effect.kind)) fates.push(...effect.units);
        if (effect.kind === "stay" && ["cut-over", "fencing"].includes(wave.phase))
          expect(["declined", "fenced"]).toContain(kind);
      }
      wave = step.wave;
    }
    expect(wave.phase).toBe("done");
    expect(fates.toSorted((a, b) => a - b)).toEqual([0, 1, 2]);
  });
  fc.assert(property, { seed: 1, numRuns: 3_000 });
});
