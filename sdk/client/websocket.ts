import { systemClock } from "../../common/clock.ts";
import type { Wire } from "../../common/wire.ts";
import { closeStatuses, type GatewayFrame, subprotocol } from "../../proto/handover/client/v1/client.ts";
import type { ClientEnvironment } from "./gateway-connection.ts";

/** The part of a browser's WebSocket that the client uses. */
interface Socket {
  send(message: string): void;
  close(): void;
  addEventListener(type: "open" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "close", listener: (event: { code: number }) => void): void;
}

/** Several URLs are tried in turn. */
export function overWebSockets(
  urls: string | readonly string[],
  open: (url: string, protocol: string) => Socket,
): ClientEnvironment {
  const list = [urls].flat();
  let dials = 0;
  const dial = (incoming: Wire<string>): Wire<string> => {
    const url = list[dials++ % list.length] ?? "";
    const socket = open(url, subprotocol);
    let waiting: string[] | undefined = [];
    socket.addEventListener("open", () => {
      for (const message of waiting ?? []) socket.send(message);
      waiting = undefined;
    });
    socket.addEventListener("message", ({ data }) => incoming.send(String(data)));
    // An error says nothing that the close which follows it does not.
    socket.addEventListener("error", () => {});
    socket.addEventListener("close", ({ code }) => {
      // TooLarge comes from the WebSocket layer, with no frame before it.
      const tooLarge: GatewayFrame = [0, 0, "close", "TooLarge", "a message was too large for the gateway"];
      if (code === closeStatuses.TooLarge) incoming.send(JSON.stringify([tooLarge]));
      incoming.close(`the socket to ${url} closed with status ${code}`);
    });
    return {
      send: (message) => (waiting ? void waiting.push(message) : socket.send(message)),
      close: () => socket.close(),
    };
  };
  return { dial, clock: systemClock, random: Math.random };
}
