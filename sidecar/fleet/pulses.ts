import type { Pulse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Scheduler } from "../scheduler.ts";

interface PulsesNeeds {
  readonly scheduler: Scheduler;
  send(peer: string, pulse: Pick<Pulse, "asks" | "reachesStore">): void;
  reachesStore(): boolean;
  onAnswer(): void;
}

interface Answer {
  readonly askedAtMs: number;
  readonly reachesStore: boolean;
}

/** Asks peers over the mesh whether they are alive and reach the store. A healthy fleet asks nothing. */
export class Pulses {
  /** By peer, when it was asked the question that it has yet to answer. */
  private readonly open = new Map<string, number>();
  private readonly answers = new Map<string, Answer>();
  private readonly needs: PulsesNeeds;

  constructor(needs: PulsesNeeds) {
    this.needs = needs;
  }

  ask(peer: string): void {
    if (this.open.has(peer)) return;
    this.open.set(peer, this.needs.scheduler.now());
    this.needs.send(peer, { asks: true, reachesStore: false });
  }

  receive(peer: string, { asks, reachesStore }: Pulse): void {
    const { needs } = this;
    if (asks) return needs.send(peer, { asks: false, reachesStore: needs.reachesStore() });
    const askedAtMs = this.open.get(peer);
    if (askedAtMs === undefined) return;
    this.open.delete(peer);
    this.answers.set(peer, { askedAtMs, reachesStore });
    needs.onAnswer();
  }

  /** How long the peer has left a question unanswered. */
  silenceOf(peer: string): number {
    const nowMs = this.needs.scheduler.now();
    return nowMs - (this.open.get(peer) ?? nowMs);
  }

  /**
   * When the store was last known to be away from this host and `peers` alike, by the answers to questions since
   * `sinceMs`. Undefined if they do not show that.
   */
  outageSharedAtMs(peers: readonly string[], sinceMs: number): number | undefined {
    const heard = peers.flatMap((peer) => this.answers.get(peer) ?? []).filter(({ askedAtMs }) => askedAtMs >= sinceMs);
    if (2 * (heard.length + 1) <= peers.length + 1 || heard.some(({ reachesStore }) => reachesStore)) return undefined;
    return Math.min(this.needs.scheduler.now(), ...heard.map(({ askedAtMs }) => askedAtMs));
  }

  forget(peer: string): void {
    this.open.delete(peer);
    this.answers.delete(peer);
  }
}
