import { backupCases } from "./backup-cases.ts";
import { eraCases } from "./era-cases.ts";
import { hostCases } from "./host-cases.ts";
import { letterCases } from "./letter-cases.ts";
import { ownershipCases } from "./ownership-cases.ts";
import { patchCases } from "./patch-cases.ts";
import { ContractScene } from "./scene.ts";
import type { ContractCase } from "./scene.ts";
import { snapshotCases } from "./snapshot-cases.ts";

/** What every store provider has to pass, under any test runner. */
export const storeContract: readonly ContractCase[] = [
  hostCases,
  ownershipCases,
  snapshotCases,
  patchCases,
  letterCases,
  backupCases,
  eraCases,
]
  .flatMap((cases) => Object.entries(cases))
  .map(([name, play]) => ({ name, run: async (subject) => play(await ContractScene.open(subject)) }));
