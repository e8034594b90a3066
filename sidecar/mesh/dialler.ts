import type { Log } from "../../common/log.ts";
import type { Wire } from "../../common/wire.ts";
import { createLinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { LinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Environment } from "../environment.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { MeshLink } from "./link.ts";

export const meshProtocol = 1;

interface DiallerNeeds {
  readonly incarnationId: string;
  readonly fleet: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly network: Pick<Environment, "dial">;
  /** A second stream in a row has closed before it opened. */
  onUnreachable(): void;
  /** The peer says that the fleet has marked this incarnation dead. */
  onDead(): void;
}

/** Keeps a stream open for one link's outgoing frames. */
export class Dialler {
  /** Streams that have closed since one last opened. */
  failures = 0;
  isOpen = false;
  private stream: Wire<LinkRequest> | undefined;
  private isStopped = false;
  private address = "";
  private lastTraffic = 0;
  private readonly needs: DiallerNeeds;
  private readonly link: MeshLink;

  constructor(link: MeshLink, needs: DiallerNeeds) {
    this.needs = needs;
    this.link = link;
  }

  async start(): Promise<void> {
    const peer = await this.needs.directory.find(this.link.peer);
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
    const { needs, link } = this;
    const fail = (reason: string): void => {
      if (this.stream !== stream) return;
      cancelTimeout();
      this.hangUp(reason);
      if (needs.scheduler.isStopped) return;
      needs.log.debug({ peer: link.peer, reason }, "a link is down");
      this.failures++;
      // The peer may have ended, and the store would know.
      needs.lease.renewNow();
      if (this.failures > 1) needs.onUnreachable();
      needs.scheduler.after(redialDelayMs(this.failures), () => this.dial());
    };
    const cancelTimeout = needs.scheduler.after(2 * needs.timings.moveTimeoutMs, () => fail("no answer"));
    const stream: Wire<LinkRequest> = needs.network.dial(this.address, {
      send: ({ diallerIsDead }) => {
        if (this.stream !== stream || this.isOpen) return;
        cancelTimeout();
        if (diallerIsDead) return needs.onDead();
        this.isOpen = true;
        this.failures = 0;
        link.attach((batch) => stream.send(batch));
      },
      close: fail,
    });
    this.stream = stream;
    const greeting = { protocol: meshProtocol, fleet: needs.fleet, from: needs.incarnationId, to: link.peer };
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

/** Redials are quick while a restart of the peer is likely, and slower while the peer's lease runs out. */
function redialDelayMs(failures: number): number {
  return failures > 40 ? 1_000 : Math.min(250, 10 * 2 ** (failures - 1));
}
