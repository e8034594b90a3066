import { hostname } from "node:os";
import { formatAddress, parseAddress } from "../../common/address.ts";
import { systemClock } from "../../common/clock.ts";
import { otherEndOf, withSidecar } from "../../common/conversations.ts";
import { HandoverError } from "../../common/error.ts";
import { listenFramed } from "../../common/framed-socket.ts";
import { GrpcServer, unitSizedMessages } from "../../common/grpc.ts";
import type { Log } from "../../common/log.ts";
import type { Security } from "../../common/security.ts";
import { AdminService } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { checkTimings, defaultGracePeriodMs, defaultPolicy, defaultTimings, type Settings } from "../settings.ts";
import { Sidecar } from "../sidecar.ts";
import type { Store } from "../store/store.ts";
import { bindable, isEveryInterface } from "./addresses.ts";
import { defaultAppVersion, defaultFleet } from "./defaults.ts";
import { guard, guarded } from "./guard.ts";
import { awaitPreStop, preStop } from "./pre-stop.ts";
import { Readiness } from "./readiness.ts";
import { adminHandlers, startServices } from "./services.ts";

export interface SidecarOptions extends Partial<Omit<Settings, "address">> {
  /** `HOST:PORT` of the mesh and the admin service. Port 0 takes a free one. */
  readonly listen: string;
  /** Where peers reach `listen`. Required when that is every interface. */
  readonly advertise?: string;
  /** The path of the app's unix socket. */
  readonly socket: string;
  /** `HOST:PORT` of /readyz, /livez, /metrics and /prestop. */
  readonly http?: string;
  /** `HOST:PORT` on loopback, for the admin service without certificates: `kubectl port-forward` reaches it. */
  readonly localAdmin?: string;
  /** Guards /prestop. It also means that the socket is in a pod's own volume, so an app of any user may connect. */
  readonly prestopToken?: string;
  /** The caller closes the store, and also `security`. */
  readonly store: Store;
  /** Without it, the sidecar listens on loopback only. */
  readonly security?: Security;
  readonly log: Log;
}

export interface RunningSidecar extends Pick<Sidecar, "admin"> {
  /** Empties and stops the host for good, before the process exits. */
  terminate(): Promise<void>;
  /** As advertised to peers. */
  readonly address: string;
  readonly httpAddress: string | undefined;
  /** Resolves once the admin service has answered a Shutdown. */
  readonly shutdownAnswered: Promise<void>;
  /** Ends the remaining incarnations without moving anything, flushes every connection and stops listening. */
  close(): Promise<void>;
}

/** Puts real I/O around the sidecar's core. Throws InvalidArgument, and leaves nothing open, for unusable options. */
export async function startSidecar(options: SidecarOptions): Promise<RunningSidecar> {
  const { store, security, log, prestopToken, timings = defaultTimings } = options;
  checkTimings(timings);
  const listen = await bindable(options.listen, security !== undefined);
  const http =
    options.http === undefined ? undefined : await bindable(options.http, (security ?? prestopToken) !== undefined);
  const localAdmin = options.localAdmin === undefined ? undefined : await bindable(options.localAdmin, false);
  const advertise = options.advertise === undefined ? listen : parseAddress(options.advertise);
  if (isEveryInterface(advertise)) {
    throw new HandoverError("InvalidArgument", `peers cannot dial ${formatAddress(advertise)}: give --advertise`);
  }
  const metrics = http && (await import("./metrics.ts")).createMetrics(options.appVersion ?? defaultAppVersion);

  let onShutdownAnswered!: () => void;
  const shutdownAnswered = new Promise<void>((resolve) => (onShutdownAnswered = resolve));
  const admin = adminHandlers(
    () => core,
    () => metrics?.collect(),
    async ({ timeoutMs }) => {
      core.isExiting ||= prestopToken === undefined;
      const leftMs = prestopToken === undefined ? timeoutMs : await awaitPreStop(core, timeoutMs);
      return core.admin.shutdown({ timeoutMs: leftMs }).finally(onShutdownAnswered);
    },
  );
  // The core needs the port in order to be made, so both services look it up when they are called.
  const acceptPeer = guarded((peer: Parameters<Sidecar["acceptPeer"]>[0]) => core.acceptPeer(peer), "peer", log);
  const services = await startServices(listen, acceptPeer, admin, security, log);
  const { port } = parseAddress(services.address);
  const settings: Settings = {
    fleet: options.fleet ?? defaultFleet,
    // A restarted sidecar has to get the same id, since that lets it end its predecessor without waiting a lease.
    hostId: options.hostId ?? `${hostname()}-${port}`,
    address: formatAddress({ host: advertise.host, port: advertise.port || port }),
    appVersion: options.appVersion ?? defaultAppVersion,
    revision: options.revision,
    policy: options.policy ?? defaultPolicy,
    gracePeriodMs: options.gracePeriodMs ?? defaultGracePeriodMs,
    hasOperator: security !== undefined && prestopToken !== undefined,
    timings,
  };
  const core: Sidecar = new Sidecar(settings, {
    clock: systemClock,
    random: Math.random,
    log,
    store,
    dial: (address, incoming) => services.mesh.dial(address, guard(incoming, address, log)),
    observer: metrics?.observer,
  });

  const listeners: { close(): Promise<void> }[] = [services];
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closing ??= core.close().finally(() => Promise.all(listeners.map((listener) => listener.close()))));
  const terminate = (): Promise<void> => {
    core.isExiting = true;
    return core.terminate();
  };
  let httpAddress: string | undefined;
  try {
    const readiness = new Readiness();
    const acceptApp = guarded(
      readiness.watch((app) => core.acceptApp(app)),
      "app",
      log,
    );
    const anyUser = prestopToken !== undefined;
    listeners.push(await listenFramed(options.socket, otherEndOf(withSidecar), acceptApp, { anyUser }));
    if (localAdmin) {
      const server = new GrpcServer(unitSizedMessages).add(AdminService, admin);
      listeners.push(server);
      await server.listen(formatAddress(localAdmin));
    }
    if (http && metrics) {
      const { listenHttp } = await import("./http.ts");
      const parts = { admin: core.admin, terminate: () => preStop(core), readiness, metrics, prestopToken, log };
      const listener = await listenHttp(http, parts);
      listeners.push(listener);
      httpAddress = listener.address;
    }
  } catch (caught) {
    await close();
    throw caught;
  }
  const { fleet, hostId, address, appVersion } = settings;
  log.info({ fleet, hostId, appVersion, address, http: httpAddress, socket: options.socket }, "listening");
  return { address, httpAddress, admin: core.admin, terminate, shutdownAnswered, close };
}
