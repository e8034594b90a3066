import type { Command, Option } from "commander";
import { defaultAppVersion, defaultFleet } from "../sidecar/edge/defaults.ts";
import { defaultGracePeriodMs, defaultPolicy, defaultTimings } from "../sidecar/settings.ts";
import {
  addressSetting,
  durationSetting,
  logLevelSetting,
  setting,
  shareSetting,
  switchSetting,
  wholeNumber,
} from "./options.ts";
import type { SidecarFlags } from "./run-sidecar.ts";

export function addSidecarCommand(program: Command): void {
  const timing = (flag: string, help: string, fallbackMs: number): Option =>
    durationSetting(`${flag} <duration>`, help, `${fallbackMs / 1000}s`);
  program
    .command("sidecar")
    .summary("Run the sidecar of one host.")
    .description("Run the sidecar of one host. On SIGTERM it moves or parks the host's objects, and then exits.")
    .optionsGroup("Connections:")
    .addOption(setting("--redis <url>", "the store, such as redis://127.0.0.1:6379; required unless enrolling"))
    .addOption(
      setting("--confirm-replicas <count>", "Redis replicas that must acknowledge each write")
        .argParser(wholeNumber)
        .default(0),
    )
    .addOption(addressSetting("--listen <host:port>", "the mesh and the admin service").makeOptionMandatory())
    .addOption(addressSetting("--advertise <host:port>", "where peers reach --listen, if not at that address"))
    .addOption(setting("--socket <path>", "the unix socket for the app").makeOptionMandatory())
    .addOption(addressSetting("--http <host:port>", "serve /readyz, /livez, /metrics and /prestop"))
    .optionsGroup("Identity:")
    .addOption(setting("--fleet <name>", "the hosts that share ids").default(defaultFleet))
    .addOption(setting("--host-id <id>", "this host's name in the fleet; by default the machine's name and the port"))
    .addOption(setting("--app-version <version>", "the version of the app").default(defaultAppVersion))
    .addOption(setting("--revision <name>", "tells apart releases of one app version"))
    .optionsGroup("Releases and load; a HostFleet's spec overrides these:")
    .addOption(
      shareSetting(
        "--probation-share <share>",
        "of the objects that a new release is tried on",
        defaultPolicy.trialShare,
      ),
    )
    .addOption(
      durationSetting(
        "--probation-time <duration>",
        "how long it is tried; 0s is not at all",
        `${defaultPolicy.trialMs / 1000}s`,
        true,
      ),
    )
    .addOption(
      switchSetting("--probation-hold <on|off>", "keep a release on trial until it is promoted", defaultPolicy.holds),
    )
    .addOption(
      switchSetting(
        "--rebalance <on|off>",
        "shed load while this host has more than its share",
        defaultPolicy.rebalances,
      ),
    )
    .optionsGroup("Timings:")
    .addOption(timing("--grace-period", "how long termination may take", defaultGracePeriodMs))
    .addOption(timing("--lease", "the silence after which a host is dead; one value a fleet", defaultTimings.leaseMs))
    .addOption(timing("--renew", "the longest time between renewals of the lease", defaultTimings.renewMs))
    .addOption(timing("--margin", "how long before its lease ends a host stops by itself", defaultTimings.marginMs))
    .addOption(timing("--silence", "the lease of a host that its peers do not hear either", defaultTimings.silenceMs))
    .addOption(timing("--move-timeout", "how long a move waits for a sign of life", defaultTimings.moveTimeoutMs))
    .addOption(timing("--hang-limit", "how long a blocked app keeps its objects", defaultTimings.hangLimitMs))
    .optionsGroup("Set by the operator:")
    .addOption(setting("--prestop-token <token>", "guards /prestop, and keeps the sidecar until its own SIGTERM"))
    .addOption(addressSetting("--enrol-address <host:port>", "where to get certificates and the store's settings"))
    .addOption(setting("--enrol-token-file <path>", "the pod's projected service-account token"))
    .addOption(setting("--enrol-ca <pem>", "the certificate authority that vouches for the operator"))
    .addOption(setting("--enrol-cache-file <path>", "keeps the certificate, so that a restart needs no operator"))
    .addOption(setting("--pod-label <label=fleet>", "with no fleet after the =, the sidecar runs alone"))
    .addOption(addressSetting("--local-admin <host:port>", "also serve the admin service on loopback, without TLS"))
    .optionsGroup("Options:")
    .addOption(logLevelSetting())
    .action(async (flags: SidecarFlags) => {
      const { runSidecar } = await import("./run-sidecar.ts");
      await runSidecar(flags);
    });
}
