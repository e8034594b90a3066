import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, relative } from "node:path";
import { command } from "./command.ts";
import { checkout, image, productImage, type Driver } from "./driver.ts";

const script = join(import.meta.dirname, "rootless.sh");

/** Two nodes in unprivileged namespaces, with no Docker and no registry. Every image there also holds Redis. */
export const rootless: Driver = {
  values: { image, redis: { image } },
  async up() {
    await command([script, "install"]);
    await command([script, "up"]);
  },
  // Lays out /app as the Dockerfile does.
  async loadImage() {
    await command(["npm", "run", "build"], { cwd: checkout });
    const listed = await command(["npm", "ls", "--omit=dev", "--all", "--parseable"], { cwd: checkout });
    const packages = listed.split("\n").filter((path) => relative(checkout, path).startsWith("node_modules"));
    const app = await mkdtemp(join(tmpdir(), "handover-image-"));
    try {
      for (const path of [join(checkout, "package.json"), join(checkout, "dist"), ...packages]) {
        const filter = (file: string): boolean => !/\.(map|d\.[cm]?ts)$/.test(basename(file));
        await cp(path, join(app, relative(checkout, path)), { recursive: true, filter });
      }
      await command([script, "image", productImage, app, "node", "/app/dist/cli/main.js"]);
    } finally {
      await rm(app, { recursive: true });
    }
  },
  run: (argv, input, signal) => command([script, "exec", ...argv], { input, signal, cwd: "/" }),
  async down() {
    await command([script, "down"]);
  },
};
