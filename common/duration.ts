import parse from "parse-duration";
import { HandoverError } from "./error.ts";

// The library reads whatever it can find in a text, so "30" would be 30 ms and "1O0s" a second.
const kubernetesForm = /^(?:0|(?:(?:\d+(?:\.\d*)?|\.\d+)(?:ns|us|µs|ms|s|m|h))+)$/;
/** The wire formats carry a duration as 32 bits of milliseconds, and Node's timers as 31. */
const longestMs = 500 * 60 * 60 * 1000;

/** Reads a duration written as in Kubernetes, such as `90s` or `1m30s`, as whole milliseconds. */
export function parseDuration(text: string, limitMs: number = longestMs): number {
  const trimmed = text.trim();
  const durationMs = kubernetesForm.test(trimmed) ? parse(trimmed) : null;
  if (durationMs === null) throw invalid(text, "is not a duration such as 500ms, 30s or 1m30s");
  if (durationMs > limitMs) throw invalid(text, `is longer than the limit of ${limitMs / 3_600_000}h`);
  return Math.round(durationMs);
}

function invalid(text: string, fault: string): HandoverError {
  return new HandoverError("InvalidArgument", `${JSON.stringify(text)} ${fault}`);
}
