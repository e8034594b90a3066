export interface GatewaySettings {
  /** The origins whose pages may connect, besides the gateway's own. "*" allows any. */
  readonly origins: readonly string[];
  /** The most connections with a session. */
  readonly maxConnections: number;
  /** The most of those from one address, even while there is room. */
  readonly maxPerAddress?: number;
  readonly frameBytes: number;
  readonly callsPerSecond: number;
  /** A client that has said nothing for three of these is disconnected. */
  readonly heartbeatMs: number;
  /** How long a terminating gateway goes on taking clients, while load balancers catch up. */
  readonly drainDelayMs: number;
  /** The time over which it then sends its clients elsewhere, so that they do not all resume at once. */
  readonly drainSpreadMs: number;
}

export const defaultSettings: GatewaySettings = {
  origins: [],
  maxConnections: 20_000,
  frameBytes: 64 * 2 ** 10,
  callsPerSecond: 200,
  heartbeatMs: 5_000,
  drainDelayMs: 5_000,
  drainSpreadMs: 2_000,
};
