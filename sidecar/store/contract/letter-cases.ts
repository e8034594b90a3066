import assert from "node:assert/strict";
import type { Letter } from "../store.ts";
import { bytes, text } from "./scene.ts";
import type { Cases, ContractScene } from "./scene.ts";

const letters = (...ids: string[]): Letter[] => ids.map((id) => ({ id, bytes: bytes(`to ${id}`) }));

async function leftBy(s: ContractScene): Promise<readonly string[]> {
  return (await s.store.renew(s.c, { load: 0, watch: [] })).lettersLeftBy;
}

async function page(s: ContractScene, after: string, limit: number): Promise<unknown[]> {
  return (await s.store.letters(s.c, s.a.incarnation, after, limit)).map((each) => [each.id, text(each.bytes)]);
}

export const letterCases: Cases = {
  async "letters outlive their writer, and come in the order of their ids until they are dropped"(s) {
    const writer = s.a.incarnation;
    await s.store.writeLetters(s.a, writer, letters("3", "1", "2", "4"), ["2"]);
    await s.store.writeLetters(s.b, s.b.incarnation, letters("0"), []);
    assert.deepEqual(await leftBy(s), []);
    await s.end(s.a);
    assert.deepEqual(await leftBy(s), [writer]);
    assert.deepEqual(await page(s, "", 2), [
      ["1", "to 1"],
      ["3", "to 3"],
    ]);
    assert.deepEqual(await page(s, "3", 2), [["4", "to 4"]]);
    await s.store.writeLetters(s.c, writer, [], ["1", "3", "4"]);
    assert.deepEqual([await leftBy(s), await page(s, "", 2)], [[], []]);
  },

  async "a destruction keeps its letters only if it takes effect"(s) {
    const [x, y] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y")];
    await s.store.destroy(s.a, [
      { ...x, letters: letters("x") },
      { ...y, epoch: y.epoch + 1, letters: letters("y") },
    ]);
    assert.deepEqual(await page(s, "", 9), [["x", "to x"]]);
  },
};
