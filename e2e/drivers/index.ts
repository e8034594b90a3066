import type { Driver } from "./driver.ts";
import { kind } from "./kind.ts";
import { rootless } from "./rootless.ts";

function chosen(name: string): Driver {
  if (name === "rootless") return rootless;
  if (name === "kind") return kind;
  throw new Error(`E2E_DRIVER is ${JSON.stringify(name)}, and the drivers are rootless and kind`);
}

export const driver = chosen(process.env["E2E_DRIVER"] || "rootless");
