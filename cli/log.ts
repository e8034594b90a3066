import type { LoggerOptions } from "pino";
import type { Log } from "../common/log.ts";

/** One JSON object a line, on standard output. */
export async function openLog(level: string): Promise<Log> {
  const { pino } = await import("pino");
  const options: LoggerOptions = {
    level,
    formatters: { level: (label) => ({ level: label }) },
    timestamp: pino.stdTimeFunctions.isoTime,
  };
  const log: Log = pino(options);
  return log;
}
