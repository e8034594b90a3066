import { tmpdir } from "node:os";
import { join } from "node:path";
import { command } from "./command.ts";
import { checkout, image, productImage, type Driver } from "./driver.ts";

const cluster = ["--name", "handover-e2e"];
/** Its own file, so that the suite can never meet another cluster. */
const kubeconfigFile = join(tmpdir(), "handover-e2e.kubeconfig");
const kubeconfig = ["--kubeconfig", kubeconfigFile];
const config = {
  apiVersion: "kind.x-k8s.io/v1alpha4",
  kind: "Cluster",
  nodes: [{ role: "control-plane" }, { role: "worker" }, { role: "worker" }, { role: "worker" }],
};

/** For a machine with Docker, kind, kubectl and helm. */
export const kind: Driver = {
  values: { image, redis: { image: {} } },
  async up() {
    const create = ["kind", "create", "cluster", ...cluster, ...kubeconfig, "--config", "-", "--wait", "120s"];
    await command(create, { input: JSON.stringify(config) });
  },
  async loadImage(name = productImage, folder = checkout) {
    await command(["docker", "build", "--tag", name, folder]);
    await command(["kind", "load", "docker-image", name, ...cluster]);
  },
  async tagImage(tag) {
    await command(["docker", "tag", productImage, tag]);
    await command(["kind", "load", "docker-image", tag, ...cluster]);
  },
  // As a variable, since kubectl takes no flag before a plugin's name.
  run: (argv, input, signal) => command(["env", `KUBECONFIG=${kubeconfigFile}`, ...argv], { input, signal }),
  async down() {
    await command(["kind", "delete", "cluster", ...cluster, ...kubeconfig]);
  },
};
