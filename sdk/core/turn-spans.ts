import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { TurnSelf } from "./object.ts";

/** Begins a turn: in a span of its own if its message is traced, and otherwise in no trace. */
export function beginInTrace(self: TurnSelf): void {
  const { turn } = self;
  const { carrier, object, name } = turn.work;
  if (!carrier?.traceparent) return turn.begin(self);
  const { type } = object.blueprint;
  const attributes = {
    "handover.type": type,
    "handover.id": object.id,
    "handover.epoch": object.epoch,
    "handover.host": object.uplink.link.welcome?.hostId,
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
  context.with(trace.setSpan(parent, span), () => turn.begin(self));
}
