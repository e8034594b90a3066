import type { Durability } from "../../sdk/index.ts";

/** What `--durability` has chosen for the benchmark's types. Without it, each type gets the default. */
export const durability = process.env["BENCH_DURABILITY"] as Durability | undefined;
