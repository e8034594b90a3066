import { type Command, InvalidArgumentError, type Option } from "commander";
import { defaultSettings } from "../gateway/settings.ts";
import { tuneCollector } from "./collector.ts";
import { openLog } from "./log.ts";
import { addressSetting, durationSetting, listSetting, logLevelSetting, originsSetting, setting } from "./options.ts";

/** Durations are in milliseconds. */
interface GatewayFlags {
  readonly socket: string;
  readonly listen: string;
  readonly http?: string;
  readonly api?: string;
  readonly tokenFile?: string;
  readonly origins?: string[];
  readonly trustedProxies?: string[];
  readonly maxConnections: number;
  readonly maxPerAddress?: number;
  readonly frameBytes: number;
  readonly callsPerSecond: number;
  readonly heartbeat: number;
  readonly drainDelay: number;
  readonly drainSpread: number;
  readonly logLevel: string;
}

export function addGatewayCommand(program: Command): void {
  const { maxConnections, frameBytes, callsPerSecond, heartbeatMs, drainDelayMs, drainSpreadMs } = defaultSettings;
  const timing = (flag: string, help: string, fallbackMs: number): Option =>
    durationSetting(`${flag} <duration>`, help, `${fallbackMs / 1000}s`);
  program
    .command("gateway")
    .summary("Hold players' WebSockets, and serve the HTTP API.")
    .description("Hold players' WebSockets, beside a sidecar. On SIGTERM it sends them to other gateways, and exits.")
    .optionsGroup("Connections:")
    .addOption(setting("--socket <path>", "the sidecar's unix socket").makeOptionMandatory())
    .addOption(addressSetting("--listen <host:port>", "where clients connect").default("127.0.0.1:7780"))
    .addOption(addressSetting("--http <host:port>", "serve /readyz, /livez and /metrics"))
    .addOption(originsSetting())
    .addOption(listSetting("--trusted-proxies <list>", "the addresses and ranges whose X-Forwarded-For is believed"))
    .optionsGroup("The HTTP API:")
    .addOption(
      addressSetting("--api <host:port>", "serve it here, to callers that have HANDOVER_TOKEN or a file's token"),
    )
    .addOption(
      setting(
        "--token-file <path>",
        "a file of tokens, or a folder with files named token*; it is read again each second",
      ),
    )
    .optionsGroup("Limits:")
    .addOption(countSetting("--max-connections", "the most clients at once", maxConnections))
    .addOption(countSetting("--max-per-address", "the most of them from one address, even while there is room"))
    .addOption(countSetting("--frame-bytes", "the largest message from a client, up to 1048576", frameBytes, 2 ** 20))
    .addOption(countSetting("--calls-per-second", "the most that one client may make", callsPerSecond))
    .optionsGroup("Timings:")
    .addOption(timing("--heartbeat", "the time between pings; three unanswered end a connection", heartbeatMs))
    .addOption(timing("--drain-delay", "how long it goes on serving after SIGTERM", drainDelayMs))
    .addOption(timing("--drain-spread", "the time over which it then sends its clients elsewhere", drainSpreadMs))
    .optionsGroup("Options:")
    .addOption(logLevelSetting())
    .action(runGateway);
}

function countSetting(flag: string, help: string, fallback?: number, most: number = 2 ** 31): Option {
  return setting(`${flag} <count>`, help)
    .default(fallback)
    .argParser((text) => {
      const count = Number(text);
      if (Number.isInteger(count) && count >= 1 && count <= most) return count;
      throw new InvalidArgumentError(`It must be a whole number from 1 to ${most}.`);
    });
}

async function runGateway(flags: GatewayFlags): Promise<void> {
  const { heartbeat, drainDelay, drainSpread, logLevel, api: apiAddress, tokenFile, ...rest } = flags;
  tuneCollector();
  const log = await openLog(logLevel);
  const apiOptions = {
    socket: rest.socket,
    token: process.env["HANDOVER_TOKEN"],
    tokenFile,
    drainDelayMs: drainDelay,
    log,
  };
  // The API comes first, so that it listens once the gateway's probe says that the pod is ready.
  const api =
    apiAddress === undefined
      ? undefined
      : await (await import("../gateway/api/server.ts")).serveApi({ ...apiOptions, listen: apiAddress });
  const { serveGateway } = await import("../gateway/server.ts");
  const gateway = await serveGateway({
    ...rest,
    heartbeatMs: heartbeat,
    drainDelayMs: drainDelay,
    drainSpreadMs: drainSpread,
    log,
    registry: api?.registry,
  });
  const terminate = (signal: string): void => {
    log.info({ signal }, "terminating");
    void gateway.terminate();
    void api?.terminate();
  };
  process.on("SIGTERM", terminate).on("SIGINT", terminate);
  log.info({ address: gateway.address, httpAddress: gateway.httpAddress, apiAddress: api?.address }, "listening");
  await Promise.all([gateway.stopped, api?.stopped]);
  log.info({}, "stopped");
  // A drain that its sidecar has cut short still has timers.
  process.exit(0);
}
