import { failure } from "../common/error.ts";
import type { Frame } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { AppChannel } from "./app-channel.ts";
import type { Pulses } from "./fleet/pulses.ts";
import type { MeshLink } from "./mesh/link.ts";
import type { Arrivals } from "./move/arrival.ts";
import type { Departures } from "./move/departures.ts";
import type { Router } from "./routing/router.ts";
import type { Activations } from "./units/activation.ts";
import type { Mailroom } from "./units/mailroom.ts";

interface PeerInboxNeeds {
  readonly app: AppChannel;
  readonly pulses: Pulses;
  readonly router: Router;
  readonly mailroom: Mailroom;
  readonly activations: Activations;
  readonly arrivals: Arrivals;
  readonly departures: Departures;
}

/** Takes the frames of other sidecars, and the ends of their links, to the parts that handle them. */
export class PeerInbox {
  private readonly needs: PeerInboxNeeds;

  constructor(needs: PeerInboxNeeds) {
    this.needs = needs;
  }

  receive(link: MeshLink, { body }: Frame): void {
    const { needs } = this;
    switch (body.case) {
      case "call":
        return needs.mailroom.onCall(link, body.value);
      case "result":
        return needs.router.onResult(body.value);
      case "refused":
        return needs.router.onRefused(link, body.value);
      case "refusalSeen":
        return void link.refusing.delete(body.value.key);
      case "route":
        return needs.router.onRoute(link, body.value);
      case "moved":
        return needs.router.onMoved(link, body.value);
      case "activate":
        return needs.activations.onActivate(link, body.value);
      case "carried":
        return needs.router.onCarried(body.value);
      case "notice":
        return needs.app.send(
          { case: "notice", value: { incarnation: link.peer, payload: body.value.payload, topic: body.value.topic } },
          body.value.payload.length,
        );
      case "offer":
        return needs.arrivals.onOffer(link, body.value);
      case "offerAnswer":
        return needs.departures.find(link, body.value.move)?.onOfferAnswer(body.value);
      case "chunk":
        return needs.arrivals.onChunk(link, body.value);
      case "restored":
        return needs.departures.find(link, body.value.move)?.onRestored(body.value.failures);
      case "cutover":
        return needs.arrivals.onCutover(link, body.value.move);
      case "swapped":
        return needs.departures.onSwapped(link, body.value);
      case "abort": {
        needs.arrivals.onAbort(link, body.value.move);
        const declined = failure("TargetUnavailable", "the target gave the move up");
        return needs.departures.find(link, body.value.move)?.handle({ kind: "declined", failure: declined });
      }
      case "pulse":
        return needs.pulses.receive(link.peer, body.value);
      case undefined: // From a peer that is one release ahead.
        return;
    }
  }

  /** Frames up to `mayHaveArrived` may have reached the peer before it ended. */
  onLinkEnded(link: MeshLink, mayHaveArrived: number): void {
    const { mailroom, router, departures, arrivals, app } = this.needs;
    mailroom.forgetLink(link);
    router.onLinkEnded(link, mayHaveArrived);
    departures.onLinkEnded(link);
    arrivals.decline(link);
    app.send({ case: "hostEnded", value: { incarnation: link.peer } });
  }
}
