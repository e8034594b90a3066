import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isFrozen, loading, stepLife, takesTurns } from "./life.ts";

const folder = join(import.meta.dirname, "transcripts");

// `stop move yields`, `pass move move2`, `freeze-failed Aborted`. A token's name begins with its purpose.
function parseEvent(line, tokens) {
  const [kind, ...words] = line.split(" ");
  const named = (name) => name && (tokens[name] ??= { name, purpose: name.replace(/\d+$/, "") });
  const code = words.find((word) => /^[A-Z]/.test(word));
  return {
    kind,
    token: named(words[0]),
    to: named(words[1]),
    request: { yieldsToLeaves: words.includes("yields") },
    isPinned: words.includes("pinned"),
    isQuiet: words.includes("quiet"),
    failure: code && { code, message: "" },
    images: new Map(),
    nowMs: 0,
  };
}

function describeStep(before, { life, effects }) {
  if (life === before && effects.length === 0) return "    ignored";
  const { phase, holder, successor, suspended, changes, isHurried } = life;
  const state = [
    phase,
    holder && `holder=${holder.name}`,
    successor && `successor=${successor.name}`,
    suspended && `suspended=${suspended.token?.name ?? "released"}`,
    changes > 0 && `changes=${changes}`,
    isHurried && "hurried",
  ];
  const done = effects.map(({ kind, token, failure }) => [kind, token?.name, failure?.code].filter(Boolean).join(" "));
  return `    ${state.filter(Boolean).join(" ")} [${done.join("; ")}]`;
}

// Each paragraph begins with a running unit. Indented lines are the expected output, which `npm test -- --update` writes.
test.each(readdirSync(folder))("%s", async (name) => {
  const tokens = {};
  const running = stepLife(loading, { kind: "open" }).life;
  let life = running;
  const lines = readFileSync(join(folder, name), "utf8").split("\n");
  const replayed = lines.flatMap((line) => {
    if (line.startsWith(" ")) return [];
    if (line === "") life = running;
    if (line === "" || line.startsWith("#")) return line;
    const before = life;
    const step = stepLife(life, parseEvent(line, tokens));
    life = step.life;
    return [line, describeStep(before, step)];
  });
  await expect(replayed.join("\n")).toMatchFileSnapshot(join(folder, name));
});

const byToken = ["pass", "stop", "stop", "stop", "commit", "release", "release"];
const others = ["open", "take", "take", "interrupt", "interrupt", "frozen", "frozen", "freeze-failed", "freeze-failed"];
const rare = ["quiet", "timed-out", "change-began", "change-ended", "hurry"];
const happening = fc.record({
  kind: fc.oneof(
    { weight: 99, arbitrary: fc.constantFrom(...byToken, ...others, ...rare) },
    { weight: 1, arbitrary: fc.constant("gone") },
  ),
  purpose: fc.constantFrom("move", "move", "leave", "leave", "parking", "closing"),
  /** Most events come from the holder, or few runs would get far. */
  sender: fc.oneof({ weight: 3, arbitrary: fc.constant("holder") }, fc.nat(20)),
  flag: fc.boolean(),
  code: fc.constantFrom("Aborted", "Aborted", "StateTooLarge"),
});

test("whatever happens, only the holder has a say, each asking is answered once, and the app's view agrees", () => {
  const reached = new Set();
  const property = fc.property(fc.array(happening, { maxLength: 80, size: "max" }), (happenings) => {
    let life = loading;
    const tokens = [{ purpose: "move" }];
    /** Tokens that have asked for something, and have neither been told nor given the unit back. */
    const owed = new Set();
    let app = "loaded";
    const check = (holds, rule) => holds || expect.fail(rule);
    for (const { kind, purpose, sender, flag, code } of [...happenings, { kind: "gone", sender: 0 }]) {
      if (kind === "change-ended" && life.changes === 0) continue;
      const isNew = kind === "take" || kind === "interrupt";
      const known = (sender === "holder" ? life.holder : tokens.at(-1 - sender)) ?? tokens[0];
      const token = isNew ? { purpose } : known;
      const to = { purpose: token.purpose };
      const before = life;
      const { life: after, effects } = stepLife(life, {
        kind,
        token,
        to,
        request: { yieldsToLeaves: token.purpose === "move" },
        isPinned: flag,
        isQuiet: flag,
        failure: kind === "freeze-failed" || code !== "Aborted" ? { code } : undefined,
        images: new Map(),
      });
      life = after;
      const applied = after !== before;
      const hasSay = token === before.holder || (kind === "release" && token === before.suspended?.token);
      if (byToken.includes(kind) && !hasSay) check(!applied && effects.length === 0, "a stale token does nothing");
      if (before.phase === "gone") check(!applied && effects.length === 0, "a unit that is gone stays gone");
      if (kind === "take" && applied) check(before.holder === undefined, "a unit has one holder");

      if (applied && (isNew || kind === "pass")) tokens.push(isNew ? token : to);
      if (applied && (kind === "stop" || kind === "interrupt")) owed.add(token);
      if (applied && kind === "pass" && (owed.delete(token) || before.phase === "stopped")) owed.add(to);
      if (applied && kind === "release") owed.delete(token);
      if (app === "asked" && kind === "frozen") app = "frozen";
      if (app === "asked" && kind === "freeze-failed") app = "running";
      for (const effect of effects) {
        if (effect.kind === "tell") check(owed.delete(effect.token), "only a token that asked is told, and once");
        if (effect.kind === "open") check(app === "loaded" || app === "frozen", "only a still unit is opened");
        if (effect.kind === "freeze") check(app === "running", "only a running unit is asked to freeze");
        app = { open: "running", freeze: "asked" }[effect.kind] ?? app;
      }

      reached.add(after.suspended === undefined ? after.phase : "suspended");
      if (after.phase === "gone") continue;
      check(isFrozen(after) === (app === "frozen"), "the unit is frozen exactly when the app says so");
      check(takesTurns(after) === (app === "running" || app === "asked"), "it takes turns exactly when the app does");
      if (isFrozen(after)) check(after.holder && after.stop.images, "a frozen unit has a holder and images");
      if (after.phase === "stopped" && before.phase !== "stopped")
        check(after.changes === 0 || after.holder.purpose === "leave", "a whole unit stops only without changes");
      if (after.phase === "committing") check(["stopped", "committing"].includes(before.phase), "it stops first");
      if (after.suspended) check(after.holder?.purpose === "leave", "only a leave suspends a stop");
    }
    expect(owed.size).toBe(0);
  });
  fc.assert(property, { seed: 1, numRuns: 2_000 });
  expect(reached.size).toBe(9);
});
