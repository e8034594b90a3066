import { messageOf } from "../../common/error.ts";
import type { Wire } from "../../common/wire.ts";
import { createLinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { Greeting, LinkRequest, LinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import { meshProtocol } from "./dialler.ts";
import type { MeshLinks } from "./links.ts";

/** The incarnation that a stream is addressed to. */
export interface Addressee {
  readonly isReady: boolean;
  readonly hasEnded: boolean;
  readonly parts: { readonly directory: HostDirectory; readonly links: MeshLinks };
  whenClosed(listener: () => void): () => void;
}

/** The listening end of one stream: checks the greeting, and passes batches to the incarnation that it names. */
export function acceptStream(
  dialler: Wire<LinkResponse>,
  ownFleet: string,
  addresseeOf: (incarnation: string) => Addressee | undefined,
): Wire<LinkRequest> {
  let phase: "new" | "greeted" | "closed" = "new";
  let receive: ((batch: LinkRequest) => void) | undefined;
  let forget: (() => void) | undefined;

  const close = (reason: string): void => {
    phase = "closed";
    forget?.();
    dialler.close(reason);
  };

  const greet = async (greeting: Greeting | undefined): Promise<void> => {
    if (greeting === undefined) return close("a stream has to begin with a greeting");
    const { protocol, fleet, from, to } = greeting;
    if (protocol !== meshProtocol) return close(`this sidecar speaks mesh protocol ${meshProtocol}, not ${protocol}`);
    const addressee = addresseeOf(to);
    if (addressee?.isReady !== true || fleet !== ownFleet || from === to)
      return close("there is no such incarnation here");
    forget = addressee.whenClosed(() => close("the incarnation has ended"));
    const { directory, links } = addressee.parts;
    if (!directory.hosts.has(from) && !directory.hasEnded(from)) await directory.refresh();
    if (phase === "closed") return;
    if (directory.hasEnded(from)) dialler.send(createLinkResponse({ diallerIsDead: true }));
    if (!directory.hosts.has(from)) return close("the dialler is not a registered host");
    receive = (batch) => {
      if (!addressee.hasEnded) links.receive(from, batch);
    };
    dialler.send(createLinkResponse({}));
  };

  return {
    send(batch: LinkRequest): void {
      if (phase === "closed") return;
      if (phase === "new") {
        phase = "greeted";
        return void greet(batch.greeting);
      }
      if (receive === undefined) return close("frames came before the greeting was answered");
      try {
        receive(batch);
      } catch (error) {
        close(messageOf(error));
      }
    },
    close,
  };
}
