import { ServiceBroker } from "moleculer";
import { type ListenOptions, Server } from "node:net";
import os from "node:os";
import type { PeerSettings } from "../../load/peer.ts";
import { given } from "../../rig/worker.ts";

export const settings = given<PeerSettings>();
const { name, hosts, ports } = settings;
const loopback = "127.0.0.1";

// The TCP transporter has no option for the address that it binds or the name that it advertises.
const listen = Reflect.get(Server.prototype, "listen") as (options: ListenOptions, listening: () => void) => Server;
Reflect.set(Server.prototype, "listen", function (this: Server, options: ListenOptions, listening: () => void): Server {
  return listen.call(this, { ...options, host: loopback }, listening);
});
os.hostname = () => loopback;

/** With one host, sharding and the tracking of calls for a graceful stop would only cost time. */
const several = hosts.length > 1;

export const broker = new ServiceBroker({
  nodeID: name,
  logLevel: "error",
  tracking: { enabled: several },
  requestTimeout: several ? 5_000 : 0,
  registry: several ? { strategy: "Shard", strategyOptions: { shardKey: "id", cacheSize: 20_000 } } : {},
  transporter: {
    type: "TCP",
    options: {
      udpDiscovery: false,
      gossipPeriod: 1,
      port: ports[name],
      urls: Object.entries(ports)
        .map(([node, port]) => `${loopback}:${port}/${node}`)
        .join(),
    },
  },
});
