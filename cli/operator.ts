import type { Command, Option } from "commander";
import { parseDuration } from "../common/duration.ts";
import { HandoverError } from "../common/error.ts";
import type { SidecarSettings } from "../operator/admission/inject.ts";
import { fleetAclRules } from "../sidecar/store/redis/keys.ts";
import { parseRedisUrl } from "../sidecar/store/redis/url.ts";
import { openLog } from "./log.ts";
import { durationSetting, logLevelSetting, setting, wholeNumber } from "./options.ts";

interface OperatorFlags {
  readonly namespace: string;
  readonly name: string;
  readonly podName: string;
  readonly podIp: string;
  readonly webhookPort: number;
  readonly httpPort: number;
  readonly sidecar: string;
  readonly redisSecretFolder?: string;
  readonly redisPods: string;
  readonly redisCredentials: "per-fleet" | "shared";
  readonly certificateLifetime: number;
  readonly authorityRotation: number;
  readonly drainRetention: number;
  readonly logLevel: string;
}

const defaultRotation = "4320h";

export function addOperatorCommand(program: Command): void {
  const required = (flags: string, help: string): Option => setting(flags, help).makeOptionMandatory();
  program
    .command("operator")
    .summary("Run the Kubernetes operator.")
    .description("Run one replica of the Kubernetes operator. The chart in charts/handover sets these options.")
    .addOption(required("--namespace <name>", "where the operator is installed"))
    .addOption(required("--name <name>", "of its Service, Lease and webhook configurations"))
    .addOption(required("--pod-name <name>", "this replica, in the leader election"))
    .addOption(required("--pod-ip <ip>", "where this replica takes enrolments"))
    .addOption(required("--webhook-port <port>", "where the API server calls").argParser(wholeNumber))
    .addOption(required("--http-port <port>", "of the probes and metrics").argParser(wholeNumber))
    .addOption(required("--sidecar <json>", "the image, ports and resources of injected sidecars"))
    .addOption(setting("--redis-secret-folder <path>", "the URLs of an external Redis; by default the bundled one"))
    .addOption(setting("--redis-pods <count>", "how many pods the bundled Redis has").choices(["1", "3"]).default("1"))
    .addOption(
      setting("--redis-credentials <kind>", "whether to make a Redis user for each fleet")
        .choices(["per-fleet", "shared"])
        .default("per-fleet"),
    )
    .addOption(durationSetting("--certificate-lifetime <duration>", "before a pod's grace period is added", "24h"))
    .addOption(
      setting("--authority-rotation <duration>", "how long each certificate authority signs")
        .default(parseDuration(defaultRotation, Infinity), defaultRotation)
        .argParser((text) => parseDuration(text, Infinity)),
    )
    .addOption(durationSetting("--drain-retention <duration>", "how long a finished automatic HostDrain stays", "1h"))
    .addOption(logLevelSetting())
    .action(runOperator);
}

async function runOperator(flags: OperatorFlags): Promise<void> {
  if (flags.authorityRotation < flags.certificateLifetime) {
    throw new HandoverError("InvalidArgument", "--authority-rotation must be at least --certificate-lifetime");
  }
  requireNodeOfKubernetesClient();
  const log = await openLog(flags.logLevel);
  const { startOperator } = await import("../operator/index.ts");
  const operator = await startOperator({
    log,
    namespace: flags.namespace,
    name: flags.name,
    podName: flags.podName,
    podIp: flags.podIp,
    webhookPort: flags.webhookPort,
    httpPort: flags.httpPort,
    sidecar: JSON.parse(flags.sidecar) as SidecarSettings,
    redisSecretFolder: flags.redisSecretFolder,
    redisPods: Number(flags.redisPods),
    redisUsers:
      flags.redisCredentials === "per-fleet" ? { parseUrl: parseRedisUrl, aclRules: fleetAclRules } : undefined,
    certificateLifetimeMs: flags.certificateLifetime,
    authorityRotationMs: flags.authorityRotation,
    drainRetentionMs: flags.drainRetention,
  });
  await new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
  await operator.stop();
  process.exit(0);
}

/** On an older Node, the Kubernetes client fails while it loads, with an error that names no cause. */
function requireNodeOfKubernetesClient(): void {
  if (process.versions.node.localeCompare("22.19.0", "en", { numeric: true }) >= 0) return;
  throw new HandoverError(
    "InvalidArgument",
    `the operator needs Node 22.19 or later, and this is ${process.version}. Install a newer Node, or use handover's image.`,
  );
}
