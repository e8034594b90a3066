import { closeSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createStoredUnit } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import { destinationAt, Spool } from "./disk.ts";
import { checkFile, writeFile } from "./file.ts";

const unitOf = (...keys) =>
  createStoredUnit({ objects: keys.map((key) => ({ key, generation: 7, image: Buffer.from(key), wakeful: true })) });
const fileOf = (...units) => Buffer.concat([...writeFile(units, { fleet: "games", beganAt: "noon" })]);
const whole = fileOf(unitOf("room/1", "player/é\n"), unitOf("player/2"));

function check(bytes) {
  const spool = new Spool(tmpdir());
  spool.keep(bytes);
  try {
    const { units, end } = checkFile(spool.descriptor, "x");
    return [end.fleet, units.map((unit) => unit.read().objects.map(({ image }) => Buffer.from(image).toString()))];
  } finally {
    closeSync(spool.descriptor);
  }
}

test("a file gives back its units, and any flipped bit or early end is refused with the place", () => {
  expect(check(whole)).toEqual(["games", [["room/1", "player/é\n"], ["player/2"]]]);
  for (let at = 0; at < whole.length; at++) {
    expect(() => check(whole.subarray(0, at))).toThrow(new RegExp(`cut off.* at byte ${at},`));
    const flipped = Buffer.from(whole);
    flipped[at] ^= 1;
    expect(() => check(flipped)).toThrow(
      at < 18 ? /not an export|format 0|first line/ : /damaged in record \d, at byte/,
    );
  }
  expect(() => check(Buffer.concat([whole, whole]))).toThrow(/record 3.*after the unit of player\/2.*follow the end/);
});

test("a file is refused if it lacks a record, or has a unit that no store could have held", () => {
  const [one, two] = [fileOf(unitOf("t/1")), fileOf(unitOf("t/1"), unitOf("t/2"))];
  const spliced = Buffer.concat([two.subarray(0, 18), two.subarray(18 + two.length - one.length)]);
  expect(() => check(spliced)).toThrow("damaged in record 1, at byte 18");
  expect(() => check(fileOf(unitOf("t/1"), unitOf("t/1")))).toThrow("t/1 is in an earlier unit too");
  expect(() => check(fileOf(unitOf("t/")))).toThrow("an id must not be empty");
});

test("an export that fails leaves the earlier file as it was, and no other", async () => {
  const folder = mkdtempSync(join(tmpdir(), "handover-export-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "x"), "earlier");
  function* failing() {
    yield whole;
    throw new Error("no room");
  }
  await expect(destinationAt(join(folder, "x")).write(failing())).rejects.toThrow("no room");
  expect([readdirSync(folder), readFileSync(join(folder, "x"), "utf8")]).toEqual([["x"], "earlier"]);
});
