import { messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import { encode } from "../../proto/format/index.ts";
import { LinkRequestFormat } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { Frame, LinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { Dialler } from "./dialler.ts";
import { MeshLink } from "./link.ts";

interface Peer {
  readonly link: MeshLink;
  readonly dialler: Dialler;
}

const idleLeases = 3;

interface MeshLinksNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  newDialler(link: MeshLink): Dialler;
  /** Some call of this host's is unsettled. */
  awaitsReplies(): boolean;
  readonly onFrame: (link: MeshLink, frame: Frame) => void;
  /** Frames up to `mayHaveArrived` may have reached the peer before it ended. */
  onLinkEnded(link: MeshLink, mayHaveArrived: number): void;
}

/** One incarnation's links, from the first frame to the peer's end. */
export class MeshLinks {
  /** A call to an object on this host takes the same steps as any other. */
  readonly toSelf: MeshLink;
  private readonly peers = new Map<string, Peer>();
  private readonly needs: MeshLinksNeeds;

  constructor(needs: MeshLinksNeeds) {
    this.needs = needs;
    this.toSelf = this.newLink(needs.incarnationId);
    this.toSelf.attach((batch) => this.toSelf.receive(batch));
    // Idle links hang up, or connections would grow with the square of the fleet. By now keepalive has shown that the
    // last frames arrived.
    needs.scheduler.every(idleLeases * needs.timings.leaseMs, () => {
      for (const { dialler } of this.peers.values()) dialler.restIfIdle();
    });
  }

  /** Undefined if that incarnation has ended. */
  to(incarnation: string): MeshLink | undefined {
    if (incarnation === this.needs.incarnationId) return this.toSelf;
    const known = this.peers.get(incarnation);
    if (known !== undefined || this.needs.directory.hasEnded(incarnation)) return known?.link;
    const { link, dialler } = this.addPeer(incarnation);
    void dialler.start();
    return link;
  }

  isOpen(link: MeshLink): boolean {
    return link === this.toSelf || link.onWanted !== undefined || this.peers.get(link.peer)?.dialler.isOpen === true;
  }

  isTroubled(incarnation: string): boolean {
    return (this.peers.get(incarnation)?.dialler.failures ?? 0) > 1;
  }

  troubledPeers(): string[] {
    return [...this.peers.keys()].filter((incarnation) => this.isTroubled(incarnation));
  }

  areCaughtUp(): boolean {
    return [...this.peers.values()].every(({ link }) => link.isCaughtUp);
  }

  /** Throws if the batch breaks the protocol. */
  receive(from: string, batch: LinkRequest): void {
    if (this.needs.directory.hasEnded(from)) throw new Error("the dialler has ended");
    const link = this.to(from) as MeshLink;
    link.receive(batch);
    if (!batch.farewell) return;
    this.needs.directory.markEnded(from);
    this.finish(link, true);
  }

  /** The peer has ended. What became of this host's frames depends on whether it left a farewell. */
  async onEnded(incarnation: string): Promise<void> {
    // Even a host that never reached this one may have left it the reply to a request that was carried there.
    const peer = this.peers.get(incarnation) ?? (this.needs.awaitsReplies() ? this.addPeer(incarnation) : undefined);
    if (peer === undefined) return;
    peer.dialler.stop();
    const farewell = await this.needs.session.run((store, caller) => store.farewell(caller, incarnation));
    if (this.peers.get(incarnation) !== peer) return;
    try {
      if (farewell !== undefined && farewell.length > 0) peer.link.receive(LinkRequestFormat.decode(farewell));
    } catch (error) {
      this.needs.log.error({ peer: incarnation, cause: messageOf(error) }, "a farewell could not be read");
      return this.finish(peer.link, false);
    }
    this.finish(peer.link, farewell !== undefined);
  }

  /** What each peer has to hear when this incarnation ends, for the store to keep. */
  farewells(): Map<string, Uint8Array> {
    return new Map([...this.peers].map(([peer, { link }]) => [peer, encode(LinkRequestFormat, link.farewell())]));
  }

  close(sayFarewell: boolean): void {
    for (const { link, dialler } of this.peers.values()) {
      dialler.stop(sayFarewell && link.backlogBytes < limits.meshBatchBytes / 2 ? link.farewell() : undefined);
    }
  }

  private finish(link: MeshLink, saidFarewell: boolean): void {
    this.peers.get(link.peer)?.dialler.stop();
    this.peers.delete(link.peer);
    this.needs.onLinkEnded(link, saidFarewell ? link.acknowledged : link.everWritten);
  }

  private addPeer(incarnation: string): Peer {
    const link = this.newLink(incarnation);
    const peer = { link, dialler: this.needs.newDialler(link) };
    this.peers.set(incarnation, peer);
    return peer;
  }

  private newLink(peer: string): MeshLink {
    return new MeshLink(peer, this.needs.scheduler, this.needs.onFrame);
  }
}
