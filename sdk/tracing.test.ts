import { context, createTraceState, propagation, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { beforeEach, expect, test } from "vitest";
import { gate, recordingLog } from "./fixtures/probes.ts";
import { defineActor } from "./index.ts";
import { startTestFleet } from "./testing/index.ts";

const exporter = new InMemorySpanExporter();
trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
propagation.setGlobalPropagator(new W3CTraceContextPropagator());
beforeEach(() => exporter.reset());

const caller = { traceId: "a".repeat(32), spanId: "b".repeat(16), traceFlags: 1, traceState: createTraceState("k=v") };
const traced = (action) => context.with(trace.setSpanContext(context.active(), caller), action);
const activeTrace = () => trace.getActiveSpan()?.spanContext().traceId ?? "none";
const spanOf = (name) => exporter.getFinishedSpans().find((span) => span.name === `relay ${name}`);

let held = gate();
const relay = defineActor({
  type: "relay",
  state: () => ({ tickedIn: "" }),
  handlers: {
    async pass(self, to) {
      await Promise.resolve();
      return self.actor("relay", to).request("look");
    },
    look: activeTrace,
    hold: () => held.opened,
    arm: (self) => self.timers.set("tick", { afterMs: 10 }),
    tickedIn: (self) => self.state.tickedIn,
    fail() {
      throw new Error("no luck");
    },
  },
  timers: { tick: (self) => (self.state.tickedIn = activeTrace()) },
});

test("a trace goes from the caller through a turn to the calls that it makes, also when they wait out a move", async () => {
  await using fleet = await startTestFleet({ actors: [relay] });
  const ref = fleet.actor(relay, "first");
  await ref.request("look");
  held = gate();
  const holding = ref.request("hold");
  const answer = traced(() => ref.request("pass", "second"));
  await fleet.advance(1);
  // The traced message is in the mailbox, and leaves with it.
  const moving = fleet.move(ref);
  await fleet.advance(1);
  held.open();
  const [target] = await Promise.all([moving, holding]);

  expect(await answer).toBe(caller.traceId);
  const [pass, look] = [spanOf("pass"), spanOf("look")];
  expect(pass.attributes).toMatchObject({ "handover.id": "first", "handover.host": target.hostId });
  expect(pass.parentSpanContext.spanId).toBe(caller.spanId);
  expect(look.parentSpanContext.spanId).toBe(pass.spanContext().spanId);
  expect(look.spanContext().traceState.serialize()).toBe("k=v");
  expect(exporter.getFinishedSpans()).toHaveLength(2);
});

test("a trace does not leak into the next message or into a tick", async () => {
  await using fleet = await startTestFleet({ actors: [relay] });
  const ref = fleet.actor(relay, "first");
  held = gate();
  const first = traced(() => Promise.all([ref.request("arm"), ref.request("hold")]));
  const next = ref.request("look");
  await fleet.advance(20);
  held.open();
  await first;
  expect([await next, await ref.request("tickedIn")]).toEqual(["none", "none"]);
});

test("the span of a turn that throws has the error", async () => {
  await using fleet = await startTestFleet({ actors: [relay], log: recordingLog() });
  await expect(traced(() => fleet.actor(relay, "first").request("fail"))).rejects.toThrow("no luck");
  expect(spanOf("fail")).toMatchObject({ status: { code: SpanStatusCode.ERROR }, events: [{ name: "exception" }] });
});
