import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Turn } from "./turn.ts";

/** W3C trace context, as a message carries it. Both are empty for one that is not traced. */
export interface TraceCarrier {
  traceparent: string;
  tracestate: string;
}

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

/** Begins a turn: in a span of its own if its message is traced, and otherwise in no trace. */
export function beginInTrace(turn: Turn): void {
  const { carrier, object, name } = turn.work;
  if (!carrier?.traceparent) {
    // The end of one turn begins the next, which would otherwise inherit its trace.
    return context.active() === ROOT_CONTEXT ? turn.begin() : context.with(ROOT_CONTEXT, () => turn.begin());
  }
  const { type } = object.blueprint;
  const attributes = {
    "handover.type": type,
    "handover.id": object.id,
    "handover.epoch": object.epoch,
    "handover.host": object.runtime.link.welcome?.hostId,
  };
  const parent = propagation.extract(ROOT_CONTEXT, {
    traceparent: carrier.traceparent,
    tracestate: carrier.tracestate,
  });
  const span = trace.getTracer("handover").startSpan(`${type} ${name}`, { kind: SpanKind.SERVER, attributes }, parent);
  turn.afterwards(() => {
    if (turn.failed) span.setStatus({ code: SpanStatusCode.ERROR });
    if (turn.error instanceof Error) span.recordException(turn.error);
    span.end();
  });
  context.with(trace.setSpan(parent, span), () => turn.begin());
}
