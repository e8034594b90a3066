import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// A suite that needs more than Node names its need in the file name.
const needsMore = ["**/*.redis.test.ts", "**/*.browser.test.ts", "**/*.cluster.test.ts", "**/*.package.test.ts"];
const alone = { fileParallelism: false, testTimeout: 180_000, hookTimeout: 60_000 };

export default defineConfig({
  resolve: {
    alias: [
      { find: /^handover$/, replacement: source("sdk/index.ts") },
      { find: /^handover\/(testing|client)$/, replacement: source("sdk/$1/index.ts") },
    ],
  },
  test: {
    expect: { poll: { timeout: 30_000 } },
    projects: [
      {
        extends: true,
        test: { name: "unit", exclude: ["**/node_modules", "dist", ...needsMore], testTimeout: 60_000 },
      },
      { extends: true, test: { name: "redis", include: ["**/*.redis.test.ts"], ...alone } },
      { extends: true, test: { name: "browser", include: ["**/*.browser.test.ts"], ...alone } },
      { extends: true, test: { name: "package", include: ["**/*.package.test.ts"], ...alone, hookTimeout: 300_000 } },
      { extends: true, test: { name: "cluster", include: ["e2e/*.cluster.test.ts"], ...alone, hookTimeout: 180_000 } },
    ],
  },
});
