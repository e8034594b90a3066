// Runs in workerd: the Durable Objects, and the callers too, so that no call crosses a socket.
import { DurableObject } from "cloudflare:workers";

export class Counter extends DurableObject {
  state;

  open(items) {
    this.state = { requests: 0, padding: items };
  }

  /** The output gate holds the reply until the write is confirmed. */
  record(text) {
    this.state.requests++;
    this.ctx.storage.kv.put("state", this.state);
    return text;
  }

  stored() {
    return this.ctx.storage.kv.get("state")?.requests ?? 0;
  }
}

export default {
  async fetch(request, { counters }) {
    const { prefix, objects, entries, inFlight, textLength, warmUpMs, durationMs } = await request.json();
    const stubs = Array.from({ length: objects }, (_, i) => counters.getByName(`${prefix}-${i}`));
    const text = "x".repeat(textLength);
    let made = 0;
    const call = async (stub) => {
      made++;
      if ((await stub.record(text)) !== text) throw new Error("a reply was not the text that was sent");
    };
    const perSecond = async (ms) => {
      const [before, startedMs] = [made, Date.now()];
      const keepCalling = async () => {
        while (Date.now() < startedMs + ms) await call(stubs[made % objects]);
      };
      await Promise.all(Array.from({ length: inFlight }, keepCalling));
      return (1000 * (made - before)) / (Date.now() - startedMs);
    };
    await Promise.all(stubs.map((stub) => stub.open(new Map(entries))));
    // An object's first write makes its database.
    await Promise.all(stubs.map(call));
    await perSecond(warmUpMs);
    const rate = await perSecond(durationMs);
    const stored = (await Promise.all(stubs.map((stub) => stub.stored()))).reduce((total, count) => total + count);
    if (stored !== made) throw new Error(`${made} requests were answered, and ${stored} were stored`);
    return Response.json(rate);
  },
};
