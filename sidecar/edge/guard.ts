import type { Log } from "../../common/log.ts";
import type { Connect, Wire } from "../../common/wire.ts";

/** Logs what the core throws for one connection. The transport then closes that connection, and no other. */
export function guard<Batch>(core: Wire<Batch>, connection: string, log: Log): Wire<Batch> {
  return {
    send(batch) {
      try {
        core.send(batch);
      } catch (err) {
        log.error({ err, connection }, "closing a connection whose batch could not be handled");
        throw err;
      }
    },
    close(reason) {
      log.debug({ connection, reason }, "a connection closed");
      core.close(reason);
    },
  };
}

export function guarded<In, Out>(accept: Connect<In, Out>, connection: string, log: Log): Connect<In, Out> {
  return (outgoing) => guard(accept(outgoing), connection, log);
}
