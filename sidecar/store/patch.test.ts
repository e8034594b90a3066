import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../sdk/testing/seeded-random.ts";
import { applyPatches, makePatch } from "./patch.ts";

const MiB = 2 ** 20;

function noise(length: number, seed: number, symbols = 256) {
  const [bytes, random] = [Buffer.alloc(length), seededRandom(seed)];
  for (let at = 0; at < length; at++) bytes[at] = random() * symbols;
  return bytes;
}

const splice = (bytes: Buffer, at: number, removed: number, added: Uint8Array = Buffer.alloc(0)) =>
  Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]);

function sizeOfPatch(before: Buffer, after: Buffer) {
  const patch = makePatch(before, after);
  expect(after.equals(applyPatches(before, [patch]))).toBe(true);
  return patch.length;
}

test("any run of edits comes back byte for byte", () => {
  const edit = fc.record({
    at: fc.nat(5_000),
    removed: fc.nat(200),
    added: fc.nat(200),
    copiedFrom: fc.option(fc.nat(5_000)),
  });
  const versions = fc.array(fc.array(edit, { maxLength: 5 }), { minLength: 1, maxLength: 20 });
  let longest = 0;
  const property = fc.property(fc.nat(), fc.constantFrom(1, 2, 256), versions, (seed, symbols, all) => {
    let image = noise(5_000, seed, symbols);
    let [base, patches] = [image, []];
    for (const edits of all) {
      const before = image;
      for (const { at, removed, added, copiedFrom: from } of edits) {
        image = splice(image, at, removed, from === null ? noise(added, at) : image.subarray(from, from + added));
      }
      const patch = makePatch(before, image);
      [base, patches] = patch === undefined ? [image, []] : [base, [...patches, patch]];
      longest = Math.max(longest, patches.length);
      expect(image.equals(applyPatches(base, patches))).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(longest).toBeGreaterThan(8);
});

const random = noise(MiB, 1);
const records = Buffer.from(
  Array.from(
    { length: 12_000 },
    (_, id) => `{id:${id},kind:"tree",x:0,y:0,health:100,owner:null,flags:[],name:"unnamed"}`,
  ).join(),
);

test.each([
  ["random bytes", random],
  ["records that differ only in their ids", records],
  ["zeros", Buffer.alloc(MiB)],
])("the size of a patch follows the change, in %s", (_, image) => {
  const added = noise(100, 2);
  expect(sizeOfPatch(image, image)).toBeLessThan(20);
  expect(sizeOfPatch(image, splice(image, 500_000, 100, added))).toBeLessThan(200);
  expect(sizeOfPatch(image, splice(splice(image, image.length, 0, added), 0, 0, added))).toBeLessThan(500);
  expect(sizeOfPatch(image, splice(splice(image, 800_000, 0, added), 100, 50_000))).toBeLessThan(1_000);
  expect(sizeOfPatch(image, splice(image, 1_000, 0, noise(50_000, 3)))).toBeLessThan(51_000);
  let scattered = image;
  for (let at = 800_000; at > 0; at -= 8_000) scattered = splice(scattered, at, at % 7, noise(at % 11, at));
  expect(sizeOfPatch(image, scattered)).toBeLessThan(100 * 100);
});

test("an image that has mostly changed gets no patch", () => {
  expect(makePatch(random, noise(MiB, 2))).toBeUndefined();
  expect(makePatch(new Uint8Array(), random)).toBeUndefined();
  expect(
    makePatch(
      random,
      random.map((byte, at) => (at % 50 === 0 ? ~byte : byte)),
    ),
  ).toBeUndefined();
});

test("a patch is refused for another image, out of its order, or cut short", () => {
  const [one, two] = [splice(random, 9, 1), splice(random, 9, 2)];
  const [first, second] = [makePatch(random, one), makePatch(one, two)];
  expect(() => applyPatches(random, [second])).toThrow("is for an image of");
  expect(() => applyPatches(random, [first, first])).toThrow("is for an image of");
  expect(() => applyPatches(random, [first.subarray(0, -1)])).toThrow(RangeError);
});
