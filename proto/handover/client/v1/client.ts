// Between a client and a gateway, over a WebSocket. It is JSON, which every game engine reads and which costs a browser
// no library, so this file stands in for a .proto. docs/client-protocol.md is the full description.
//
// A frame is `[stream, number, kind, ...arguments]`, and stream 0 is the connection itself. A client's message is one
// frame. A gateway's message is a list of frames. The binary subprotocol adds binary messages, which bytes.ts describes.

export const jsonSubprotocol = "handover.v1";
export const binarySubprotocol = "handover.binary.v1";
/** The preferred one is first. */
export const subprotocols: string[] = [binarySubprotocol, jsonSubprotocol];

/** A WebSocket's message, text or binary. */
export type Message = string | Uint8Array;

export type ClientFrame =
  | [stream: 0, number: 0, kind: "login", credentials?: unknown]
  | [stream: 0, number: 0, kind: "pong"]
  | [stream: number, received: number, kind: "attach", token: string, attempt: number, accepted?: number]
  /** `views` is how many view frames the client has read on the stream over this connection. */
  | [stream: number, received: number, kind: "ack", views?: number]
  | [stream: number, number: 0, kind: "leave"]
  | CallFrame;

export type CallFrame = [stream: number, call: number, kind: "send" | "request", handler: string, input?: unknown];

export type GatewayFrame =
  | [stream: 0, number: 0, kind: "hello", terms: Terms]
  | [stream: 0, number: 0, kind: "welcome", actors: { type: string; id: string; token: string }[]]
  | [stream: 0, number: 0, kind: "ping"]
  | [stream: 0, number: 0, kind: "close", code: CloseCode, message: string]
  | [stream: number, number: 0, kind: "attached" | "accepted", call: number]
  /** `body` is a Uint8Array in the binary subprotocol, and any JSON in the other. */
  | [stream: number, number: 0, kind: "view", body: unknown]
  | [stream: number, number: number, ...StreamFrame];

/** What an object says to a client. These are numbered, and kept until they are acknowledged. */
export type StreamFrame =
  | [kind: "push", event: string, value?: unknown]
  | [kind: "reply", call: number, value?: unknown]
  | [kind: "fail", call: number, code: CallCode, message: string]
  | [kind: "room", token: string]
  /** A push of a turn that was undone. It only keeps the numbers whole. */
  | [kind: "void"]
  /** The object went back after a crash, and no ordinary push is undone or missing. */
  | [kind: "rewound"]
  /** With "rewound", ordinary pushes are undone or missing, and a client that can cope with that may go on. */
  | [kind: "end", code: EndCode, message: string, unless?: "rewound"];

export interface Terms {
  /** Either side takes this much silence as the end of the connection. */
  readonly silenceMs: number;
  /** The largest message from the client, in UTF-8 bytes. */
  readonly frameBytes: number;
  readonly callsPerSecond: number;
}

/** A client sends no call while it has this much on its way that has not been accepted. */
export const callWindow = { calls: 256, bytes: 256 * 2 ** 10 } as const;

/** The WebSocket standard's own. It has a name so that the browser's client need not bundle the whole table. */
export const tooLargeStatus = 1009;

/** Why a gateway closes a connection, with the WebSocket status of each. */
export const closeStatuses = {
  Elsewhere: 4000,
  Unavailable: 4001,
  Silent: 4002,
  LoginRefused: 4100,
  LoginFailed: 4101,
  OriginRefused: 4102,
  AlreadyConnected: 4103,
  SessionLost: 4104,
  Superseded: 4105,
  Malformed: 4106,
  TooFrequent: 4107,
  TooLarge: 1009 satisfies typeof tooLargeStatus,
} as const;

export type CloseCode = keyof typeof closeStatuses;

/** After these the client connects again and resumes. Every other code ends the session. */
export function mayResume(code: string): boolean {
  return code === "Elsewhere" || code === "Unavailable" || code === "Silent";
}

/** Why a stream has no more frames. "Left" ends a room's stream, and the others end the session. */
export type EndCode = "Left" | "Kicked" | "Replaced" | "Destroyed" | "SessionLost" | "LoginRefused" | "LoginFailed";

export type CallCode =
  | "UnknownHandler"
  | "InvalidArgument"
  | "Refused"
  | "HandlerFailed"
  | "OutcomeUnknown"
  | "Left"
  | "NotFound"
  | "SpotFull"
  | "SpotLocked"
  | "Overloaded"
  | "JoinFailed";
