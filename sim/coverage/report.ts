import type { Place } from "./surface.ts";

const realSocket = "It opens a real socket. The simulation starts the same code on simulated ones.";
const typesOnly = "It exists only for the compiler.";

/** What the simulation cannot exercise, and why. A name also covers what is declared inside it. */
export const exemptions: Readonly<Record<string, string>> = {
  "sdk/index.ts serve": realSocket,
  "sdk/index.ts connect": realSocket,
  "sdk/client/index.ts connect": realSocket,
  ConnectOptions: "They are options of the real socket.",
  ApiOptions: "They are options of the real HTTP client.",
  Shape: typesOnly,
  Untyped: typesOnly,
  Game: typesOnly,
  Awaiting: typesOnly,
  StateAdapter: "An adapter is given through preserveStateWith, whose members are counted.",
};

export interface Report {
  readonly lines: readonly string[];
  /** Members that nothing exercised, situations that no seed reached, and exemptions that exempt nothing. */
  readonly gaps: readonly string[];
}

export function coverageReport(
  uses: ReadonlyMap<string, readonly Place[]>,
  hasRun: (place: Place) => boolean,
  situations: readonly string[],
  counts: ReadonlyMap<string, number>,
): Report {
  const covers = (exempt: string, name: string): boolean => name === exempt || name.startsWith(`${exempt}.`);
  const unused = [...uses].filter(([, places]) => !places.some(hasRun)).map(([name]) => name);
  const exercised = new Map<string, string[]>();
  for (const name of uses.keys()) {
    const owner = name.split(name.includes(" ") ? " " : ".")[0]!;
    if (!unused.includes(name)) exercised.set(owner, [...(exercised.get(owner) ?? []), name]);
  }
  const exempted = Object.keys(exemptions);
  const reached = situations.filter((situation) => counts.get(situation));
  return {
    lines: [
      ...Array.from(
        exercised,
        ([owner, names]) => `${owner}: ${names.map((name) => name.slice(owner.length + 1)).join(", ")}`,
      ),
      ...exempted.map((exempt) => `exempt: ${exempt}. ${exemptions[exempt]}`),
      `coverage: ${uses.size - unused.length} of ${uses.size} SDK members, ${reached.length} of ${situations.length} situations`,
    ],
    gaps: [
      ...unused.filter((name) => !exempted.some((exempt) => covers(exempt, name))).map((name) => `${name} never ran`),
      ...situations.filter((each) => !reached.includes(each)).map((each) => `no seed reached "${each}"`),
      ...exempted
        .filter((exempt) => !unused.some((name) => covers(exempt, name)))
        .map((exempt) => `${exempt} needs no exemption`),
    ],
  };
}
