import { messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { encode } from "../../proto/format/index.ts";
import { LinkRequestFormat } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { LinkRequest } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Host } from "../host.ts";
import { Dialler } from "./dialler.ts";
import { Link } from "./link.ts";

interface Peer {
  readonly link: Link;
  readonly dialler: Dialler;
}

const idleLeases = 3;

/** One incarnation's links, from the first frame to the peer's end. */
export class Links {
  /** A call to an object on this host takes the same steps as any other. */
  readonly toSelf: Link;
  private readonly peers = new Map<string, Peer>();
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    this.toSelf = this.newLink(host.incarnation);
    this.toSelf.attach((batch) => this.toSelf.receive(batch));
    // Or connections would grow with the square of the fleet. By now keepalive has shown that the last frames arrived.
    host.scheduler.every(idleLeases * host.settings.timings.leaseMs, () => {
      for (const { dialler } of this.peers.values()) dialler.restIfIdle();
    });
  }

  /** Undefined if that incarnation has ended. */
  to(incarnation: string): Link | undefined {
    if (incarnation === this.host.incarnation) return this.toSelf;
    const known = this.peers.get(incarnation);
    if (known !== undefined || this.host.directory.hasEnded(incarnation)) return known?.link;
    const { link, dialler } = this.addPeer(incarnation);
    void dialler.start();
    return link;
  }

  isOpen(link: Link): boolean {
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
    if (this.host.directory.hasEnded(from)) throw new Error("the dialler has ended");
    const link = this.to(from) as Link;
    link.receive(batch);
    if (!batch.farewell) return;
    this.host.directory.markEnded(from);
    this.finish(link, true);
  }

  /** The peer has ended. What became of this host's frames depends on whether it left a farewell. */
  async onEnded(incarnation: string): Promise<void> {
    // Even a host that never reached this one may have left it the reply to a request that was carried there.
    const peer =
      this.peers.get(incarnation) ?? (this.host.router.calls.size > 0 ? this.addPeer(incarnation) : undefined);
    if (peer === undefined) return;
    peer.dialler.stop();
    const farewell = await this.host.session.run((store, caller) => store.farewell(caller, incarnation));
    if (this.peers.get(incarnation) !== peer) return;
    try {
      if (farewell !== undefined && farewell.length > 0) peer.link.receive(LinkRequestFormat.decode(farewell));
    } catch (error) {
      this.host.log.error({ peer: incarnation, cause: messageOf(error) }, "a farewell could not be read");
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

  private finish(link: Link, saidFarewell: boolean): void {
    this.peers.get(link.peer)?.dialler.stop();
    this.peers.delete(link.peer);
    this.host.onLinkEnded(link, saidFarewell ? link.acknowledged : link.everWritten);
  }

  private addPeer(incarnation: string): Peer {
    const link = this.newLink(incarnation);
    const peer = { link, dialler: new Dialler(this.host, link) };
    this.peers.set(incarnation, peer);
    return peer;
  }

  private newLink(peer: string): Link {
    return new Link(peer, this.host.scheduler, (link, frame) => this.host.onPeerFrame(link, frame));
  }
}
