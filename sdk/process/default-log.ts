import { hostname } from "node:os";
import { err } from "pino-std-serializers";
import { configure } from "safe-stable-stringify";
import { type Log, silentLog } from "../../common/log.ts";

const stringify = configure({ deterministic: false });

/** Lines as pino writes them. pino itself cannot be loaded from an app that is bundled as an ES module. */
export function jsonLog(): Log {
  const origin = { pid: process.pid, hostname: hostname(), name: "handover" };
  const at =
    (level: number): Log["error"] =>
    (fields, msg) => {
      const line = { level, time: Date.now(), ...origin, ...fields, err: err(fields["err"] as Error), msg };
      process.stderr.write(`${stringify(line)}\n`);
    };
  return { ...silentLog, info: at(30), warn: at(40), error: at(50) };
}

/** For a person, who needs a stack as lines. */
export function textLog(): Log {
  const write: Log["error"] = (fields, message) => console.error("[handover]", message, fields);
  return { ...silentLog, info: write, warn: write, error: write };
}
