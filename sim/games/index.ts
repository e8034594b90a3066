import type { Dice } from "../dice.ts";
import { archive } from "./archive.ts";
import { arena } from "./arena.ts";
import { backends } from "./backends.ts";
import { background } from "./background.ts";
import { bank } from "./bank.ts";
import { caches } from "./caches.ts";
import { cockpit } from "./cockpit.ts";
import { courts } from "./courts.ts";
import { crowd } from "./crowd.ts";
import { doorman } from "./doorman.ts";
import type { GameKind } from "./game.ts";
import { hopping } from "./hopping.ts";
import { jam } from "./jam.ts";
import { ledger } from "./ledger.ts";
import { lobby } from "./lobby.ts";
import { metronomes } from "./metronomes.ts";
import { mistakes } from "./mistakes.ts";
import { parlour } from "./parlour.ts";
import { race } from "./race.ts";
import { registry } from "./registry.ts";
import { releases } from "./releases.ts";
import { saboteurs } from "./saboteurs.ts";
import { tables } from "./tables.ts";
import { workers } from "./workers.ts";

export const gameKinds: Readonly<Record<string, GameKind>> = {
  workers,
  bank,
  hopping,
  arena,
  tables,
  registry,
  metronomes,
  background,
  caches,
  mistakes,
  crowd,
  jam,
  ledger,
  lobby,
  doorman,
  race,
  saboteurs,
  releases,
  archive,
  cockpit,
  courts,
  parlour,
  backends,
};

/** The games of one seed, by name. */
export function drawGames(dice: Dice): Map<string, GameKind> {
  const drawn = Object.entries(gameKinds).filter(([, { share }]) => dice.chance(share));
  const loner = drawn.find(([, { fillsHosts }]) => fillsHosts);
  return new Map(loner === undefined ? drawn : [loner]);
}
