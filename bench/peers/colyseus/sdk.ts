// Without Node's own WebSocket the SDK takes the `ws` package, as handover's client does.
Reflect.deleteProperty(globalThis, "WebSocket");
export const { Client } = await import("@colyseus/sdk");
