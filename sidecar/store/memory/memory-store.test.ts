import { expect, test } from "vitest";
import { storeContract } from "../contract/index.ts";
import { ContractScene } from "../contract/scene.ts";
import { eraGraceMs } from "../eras.ts";
import { memorySubject } from "../fixtures/memory-subject.ts";

for (const contractCase of storeContract) test(contractCase.name, () => contractCase.run(memorySubject()));

test("a new store is settled at once, and a wiped one waits for returning hosts", async () => {
  const subject = memorySubject();
  const settled = async (incarnation) => {
    const { era } = await subject.store.register({ incarnation, info: new Uint8Array(), leaseMs: 20_000 });
    return (await subject.store.lookup({ incarnation, era, barrier: 0 }, [])).settled;
  };
  expect(await settled("a")).toBe(true);
  await subject.store.end({ incarnation: "a" });
  subject.store.restart();
  expect(await settled("b")).toBe(false);
  await subject.advance(eraGraceMs);
  expect(await settled("b")).toBe(true);
});

test("a copy is untouched by what happens before or after a restart from it", async () => {
  const subject = memorySubject();
  const { store } = subject;
  const scene = await ContractScene.open(subject);
  await scene.claim(scene.a, "t/x");
  const copy = store.copy();
  for (let round = 0; round < 2; round++) {
    await scene.end(scene.a);
    expect(store.locate("t/x")?.owner).toBe("");
    store.restart(copy);
    expect(store.locate("t/x")?.owner).toBe("a");
  }
});
