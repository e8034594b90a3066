import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { command } from "./command.ts";
import { checkout, image, productImage, type Driver } from "./driver.ts";

const script = join(import.meta.dirname, "rootless.sh");
const builder = join(import.meta.dirname, "buildah.sh");

/** Three nodes in unprivileged namespaces, with no Docker and no registry. Every image there also holds Redis. */
export const rootless: Driver = {
  values: { image, redis: { image } },
  async up() {
    await command([script, "install"]);
    await command([script, "up"]);
  },
  async loadImage(name = productImage, folder = checkout) {
    const scratch = await mkdtemp(join(tmpdir(), "handover-image-"));
    const archive = join(scratch, "image.tar");
    try {
      await command([builder, "install"]);
      await command([builder, "build", name, folder, archive]);
      await command([script, "load", archive]);
    } finally {
      await rm(scratch, { recursive: true });
    }
  },
  async tagImage(name) {
    await command([script, "tag", productImage, name]);
  },
  run: (argv, input, signal) => command([script, "exec", ...argv], { input, signal, cwd: "/" }),
  async down() {
    await command([script, "down"]);
  },
};
