import { expect, test } from "vitest";
import { coverageReport, exemptions } from "./report.ts";

const place = (offset) => ({ file: "game.ts", offset });
const hasRun = ({ offset }) => offset === 1;
const exempted = Object.keys(exemptions).map((name) => [name, []]);

test("a member is a gap if no game mentions it, or if no mention has run", () => {
  const uses = new Map([...exempted, ["Self.used", [place(0), place(1)]], ["Self.idle", [place(0)]], ["Self.new", []]]);
  expect(coverageReport(uses, hasRun, [], new Map()).gaps).toEqual(["Self.idle never ran", "Self.new never ran"]);
});

test("a situation that no seed has reached is a gap", () => {
  const counts = new Map(Object.entries({ joins: 3, kicks: 0 }));
  const { gaps } = coverageReport(new Map(exempted), hasRun, ["joins", "kicks", "leaves"], counts);
  expect(gaps).toEqual(['no seed reached "kicks"', 'no seed reached "leaves"']);
});

test("an exemption that is no longer needed is a gap", () => {
  const uses = new Map([...exempted, ["ConnectOptions", [place(1)]]]);
  expect(coverageReport(uses, hasRun, [], new Map()).gaps).toEqual(["ConnectOptions needs no exemption"]);
});
