import type { Wire } from "../../common/wire.ts";
import { createLinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { LinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Host } from "../host.ts";
import type { Link } from "./link.ts";

export const meshProtocol = 1;

/** Keeps a stream open for one link's outgoing frames. */
export class Dialler {
  /** Streams that have closed since one last opened. */
  failures = 0;
  isOpen = false;
  private stream: Wire<LinkRequest> | undefined;
  private isStopped = false;
  private address = "";
  private lastTraffic = 0;
  private readonly host: Host;
  private readonly link: Link;

  constructor(host: Host, link: Link) {
    this.host = host;
    this.link = link;
  }

  async start(): Promise<void> {
    const peer = await this.host.directory.find(this.link.peer);
    if (peer === undefined) return;
    this.address = peer.info.address;
    this.dial();
  }

  /** Hangs up if nothing has passed since the last call, and dials again when something has to. */
  restIfIdle(): void {
    const { link } = this;
    const isIdle = this.isOpen && link.isCaughtUp && link.traffic === this.lastTraffic;
    this.lastTraffic = link.traffic;
    if (!isIdle) return;
    this.hangUp("the link is idle");
    link.onWanted = () => {
      link.onWanted = undefined;
      this.dial();
    };
  }

  stop(lastBatch?: LinkRequest): void {
    this.isStopped = true;
    if (this.isOpen && lastBatch !== undefined) this.stream?.send(lastBatch);
    this.hangUp("the link has ended");
  }

  private dial(): void {
    if (this.isStopped) return;
    const { host, link } = this;
    const fail = (reason: string): void => {
      if (this.stream !== stream) return;
      cancelTimeout();
      this.hangUp(reason);
      if (host.hasEnded) return;
      host.log.debug({ peer: link.peer, reason }, "a link is down");
      this.failures++;
      // The peer may have ended, and the store would know.
      host.lease.renewNow();
      if (this.failures > 1) host.departures.onUnreachable(link);
      host.scheduler.after(redialDelayMs(this.failures), () => this.dial());
    };
    const cancelTimeout = host.scheduler.after(2 * host.settings.timings.moveTimeoutMs, () => fail("no answer"));
    const stream: Wire<LinkRequest> = host.environment.dial(this.address, {
      send: ({ diallerIsDead }) => {
        if (this.stream !== stream || this.isOpen) return;
        cancelTimeout();
        if (diallerIsDead) return host.endAsDead();
        this.isOpen = true;
        this.failures = 0;
        link.attach((batch) => stream.send(batch));
      },
      close: fail,
    });
    this.stream = stream;
    const greeting = { protocol: meshProtocol, fleet: host.settings.fleet, from: host.incarnation, to: link.peer };
    stream.send(createLinkRequest({ greeting }));
  }

  private hangUp(reason: string): void {
    const { stream } = this;
    this.stream = undefined;
    this.isOpen = false;
    this.link.attach(undefined);
    stream?.close(reason);
  }
}

/** Quick while a restart is likely, and slower while the peer's lease runs out. */
function redialDelayMs(failures: number): number {
  return failures > 40 ? 1_000 : Math.min(250, 10 * 2 ** (failures - 1));
}
