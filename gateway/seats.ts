import { Crowd } from "./crowd.ts";
import type { GatewaySettings } from "./settings.ts";

/** The part of a full gateway that one site is sure to keep. */
const siteShare = 0.1;

/**
 * The places for connections that have a session. One site may take every seat that nobody else wants, because an
 * unlisted proxy, a school and a carrier each look like one site. It gives seats up once others want them.
 */
export class Seats<Holder> {
  readonly #settings: Pick<GatewaySettings, "maxConnections" | "maxPerAddress">;
  readonly #holders = new Crowd<Holder>();

  constructor(settings: Pick<GatewaySettings, "maxConnections" | "maxPerAddress">) {
    this.#settings = settings;
  }

  get taken(): number {
    return this.#holders.size;
  }

  get largestSiteCount(): number {
    return this.#holders.largestGroupSize;
  }

  has(holder: Holder): boolean {
    return this.#holders.has(holder);
  }

  /** Why there is no seat for a client from `site`, if there is none. */
  refusalFor(site: string): string | undefined {
    const { maxConnections, maxPerAddress = Infinity } = this.#settings;
    const held = this.#holders.countAt(site);
    if (held >= maxPerAddress) return "this address has too many connections";
    if (this.taken < maxConnections) return undefined;
    // A site never gains past its share or loses below it, so two sites cannot push each other out in turn.
    const share = Math.ceil(maxConnections * siteShare);
    return held < share && this.largestSiteCount > share ? undefined : "this gateway is full";
  }

  /** Seats a holder that `refusalFor` lets in. Returns the holder that has lost its seat to it, if any. */
  take(holder: Holder, site: string): Holder | undefined {
    const displaced = this.taken < this.#settings.maxConnections ? undefined : this.#holders.firstToGo;
    if (displaced !== undefined) this.free(displaced);
    this.#holders.add(holder, site);
    return displaced;
  }

  free(holder: Holder): void {
    this.#holders.delete(holder);
  }
}
