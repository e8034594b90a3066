import fc from "fast-check";
import { expect, test } from "vitest";
import { ProgressBar } from "./progress-bar.ts";
import { quoted, readKey, table } from "./text.ts";

test("any key is shown without control characters, and is read back from what is shown", () => {
  const unit = fc.oneof(
    fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
    fc.constantFrom(...'\0\x1b\x9b\n "\\/'.split("")),
  );
  const holds = (id) => {
    const shown = quoted(`type/${id}`);
    expect(shown).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(readKey(shown)).toBe(`type/${id}`);
  };
  fc.assert(fc.property(fc.string({ unit, minLength: 1, maxLength: 20 }), holds), { seed: 1, numRuns: 500 });
});

test("columns line up beside wide characters", () => {
  expect(
    table([
      ["방방", 1],
      ["a", undefined],
    ]),
  ).toEqual(["방방   1", "a      -"]);
});

test("on a terminal the bar is one line that fits, and a host that waits for its turn counts", () => {
  const written = [];
  const bar = new ProgressBar({ isTTY: true, columns: 45, write: (text) => written.push(text) });
  const waiting = { phase: "Pending", moved: 0, parked: 0, left: 0 };
  bar.show([{ phase: "Relocating", moved: 5, parked: 0, left: 5 }, waiting], "TargetUnavailable");
  bar.end();
  expect(written).toEqual(["\r\u001b[K█████░░░░░░░░░░░░░░░  25% 5 done, 5 left; wa", "\n"]);
});
