using Workerd = import "/workerd/workerd.capnp";

# The harness gives the folder and the address on the command line.
const config :Workerd.Config = (
  services = [(name = "main", worker = .counters), (name = "data", disk = (writable = true))],
  sockets = [(name = "http", http = (), service = "main")],
);

const counters :Workerd.Worker = (
  modules = [(name = "worker.js", esModule = embed "worker.js")],
  compatibilityDate = "2026-06-01",
  bindings = [(name = "counters", durableObjectNamespace = "Counter")],
  durableObjectNamespaces = [(className = "Counter", uniqueKey = "bench", enableSql = true, preventEviction = true)],
  durableObjectStorage = (localDisk = "data"),
);
