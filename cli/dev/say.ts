import { styleText } from "node:util";
import { messageOf } from "../../common/error.ts";
import { type Log, silentLog } from "../../common/log.ts";

// The app writes to the same terminal, so these lines are marked.
const mark = "[handover]";

export function say(text: string): void {
  console.log(`${styleText("cyan", mark)} ${text}`);
}

export function complain(text: string): void {
  console.log(`${styleText("red", mark)} ${text}`);
}

/** What the sidecars and the gateway have to report. */
export const problemLog: Log = {
  ...silentLog,
  error(fields, message) {
    const readable = (_key: string, value: unknown): unknown => (value instanceof Error ? messageOf(value) : value);
    complain(`${message} ${JSON.stringify(fields, readable)}`);
  },
};
