import type { Wire } from "../../common/wire.ts";
import {
  binarySubprotocol,
  type GatewayFrame,
  type Message,
  subprotocols,
  tooLargeStatus,
} from "../../proto/handover/client/v1/client.ts";
import type { ClientEnvironment, GatewayWire } from "./gateway-connection.ts";

/** The part of a browser's WebSocket that the client uses. */
interface Socket {
  readonly protocol: string;
  binaryType: string;
  send(message: string | Uint8Array<ArrayBuffer>): void;
  close(): void;
  addEventListener(type: "open" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "close", listener: (event: { code: number }) => void): void;
}

/** The client's timers are all short, so a page need not carry what `systemClock` has for long ones. */
const clock: ClientEnvironment["clock"] = {
  now: () => performance.now(),
  after(delayMs, action) {
    const timeout = setTimeout(action, delayMs);
    return () => clearTimeout(timeout);
  },
};

/** Several URLs are tried in turn. */
export function overWebSockets(
  urls: string | readonly string[],
  open: (url: string, protocols: string[]) => Socket,
): ClientEnvironment {
  const list = [urls].flat();
  let dials = 0;
  const dial = (incoming: Wire<Message>): GatewayWire => {
    const url = list[dials++ % list.length] ?? "";
    const socket = open(url, subprotocols);
    const send = (message: Message): void => socket.send(message as string | Uint8Array<ArrayBuffer>);
    socket.binaryType = "arraybuffer";
    let waiting: Message[] | undefined = [];
    socket.addEventListener("open", () => {
      for (const message of waiting ?? []) send(message);
      waiting = undefined;
    });
    socket.addEventListener("message", ({ data }) =>
      incoming.send(typeof data === "string" ? data : new Uint8Array(data as ArrayBuffer)),
    );
    // An error says nothing that the close which follows it does not.
    socket.addEventListener("error", () => {});
    socket.addEventListener("close", ({ code }) => {
      // TooLarge comes from the WebSocket layer, with no frame before it.
      const tooLarge: GatewayFrame = [0, 0, "close", "TooLarge", "a message was too large for the gateway"];
      if (code === tooLargeStatus) incoming.send(JSON.stringify([tooLarge]));
      incoming.close(`the socket to ${url} closed with status ${code}`);
    });
    return {
      get isBinary() {
        return socket.protocol === binarySubprotocol;
      },
      send: (message) => (waiting ? void waiting.push(message) : send(message)),
      close: () => socket.close(),
    };
  };
  return { dial, clock, random: Math.random };
}
