import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { expect, test } from "vitest";

test("the browser's client needs nothing of Node, and is under 10 KiB gzipped", async () => {
  const entryPoints = [join(import.meta.dirname, "index.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, minify: true, format: "esm", write: false });
  expect(outputFiles[0].text).not.toMatch(/\bBuffer\b|\bprocess\b|node:/);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(10 * 1024);
});
