import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

// A suite that needs more than Node, or more than a few seconds, says so in the file name.
const needsMore = ["**/*.{redis,browser,cluster,package,slow}.test.ts"];
// Unit tests share their worker's modules, which saves loading them for each file. A test that calls `vi.mock` or sets
// something global has to be listed here.
const isolated = ["sidecar/limits.test.ts", "sdk/core/feature.test.ts", "sdk/tracing.test.ts"];
const patient = { testTimeout: 180_000, hookTimeout: 60_000 };
const alone = { ...patient, fileParallelism: false };
// These change the installation or the nodes, or build an image. The other cluster tests keep to their namespaces and mostly wait.
const clusterWide = ["e2e/{chart,failover,images,nodes,operator,sessions,upgrade}.cluster.test.ts"];

export default defineConfig({
  resolve: {
    alias: [
      { find: /^handover$/, replacement: source("sdk/index.ts") },
      { find: /^handover\/(testing|client)$/, replacement: source("sdk/$1/index.ts") },
    ],
  },
  test: {
    // The default leaves a core to the main process, which has little to do. That would be half of a small machine.
    maxWorkers: "100%",
    testTimeout: 60_000,
    expect: { poll: { timeout: 30_000 } },
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          exclude: ["**/node_modules", "dist", ...needsMore, ...isolated],
          isolate: false,
          restoreMocks: true,
          unstubEnvs: true,
          // Halves the start-up of each process that a test starts.
          env: { NODE_COMPILE_CACHE: source("node_modules/.cache/unit") },
        },
      },
      { extends: true, test: { name: "unit-isolated", include: isolated } },
      { extends: true, test: { name: "slow", include: ["**/*.slow.test.ts"] } },
      { extends: true, test: { name: "redis", include: ["**/*.redis.test.ts"], ...patient, maxWorkers: 2 } },
      { extends: true, test: { name: "browser", include: ["**/*.browser.test.ts"], ...alone } },
      { extends: true, test: { name: "package", include: ["**/*.package.test.ts"], ...alone, hookTimeout: 300_000 } },
      {
        extends: true,
        test: {
          name: "cluster",
          include: ["e2e/*.cluster.test.ts"],
          exclude: clusterWide,
          globalSetup: ["e2e/fixtures/proxy.ts", "e2e/fixtures/setup.ts"],
          maxWorkers: 3,
          sequence: { groupOrder: 1 },
          testTimeout: 180_000,
          hookTimeout: 180_000,
        },
      },
      {
        extends: true,
        test: {
          name: "cluster-wide",
          include: clusterWide,
          globalSetup: "e2e/fixtures/proxy.ts",
          ...alone,
          sequence: { groupOrder: 2 },
          hookTimeout: 180_000,
        },
      },
    ],
  },
});
