import { context, propagation, ROOT_CONTEXT } from "@opentelemetry/api";
import type { TraceCarrier } from "./turn.ts";

/** Other propagators' fields, such as baggage, have no place in a message. */
const setter = {
  set(carrier: TraceCarrier, field: string, value: string): void {
    if (field === "traceparent" || field === "tracestate") carrier[field] = value;
  },
};

/** Until the app registers a context manager, the active context is always the root. */
export function injectTrace(call: TraceCarrier): void {
  const active = context.active();
  if (active !== ROOT_CONTEXT) propagation.inject(active, call, setter);
}
