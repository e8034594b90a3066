import { messageOf } from "../../common/error.ts";
import type { Wire } from "../../common/wire.ts";
import { createLinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { Greeting, LinkRequest, LinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Host } from "../host.ts";
import { meshProtocol } from "./dialler.ts";

/** The listening end of one stream: checks the greeting, and passes batches to the incarnation that it names. */
export function acceptStream(
  dialler: Wire<LinkResponse>,
  hostOf: (incarnation: string) => Host | undefined,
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
    const host = hostOf(to);
    if (host?.isReady !== true || host.settings.fleet !== fleet || from === to)
      return close("there is no such incarnation here");
    forget = host.whenClosed(() => close("the incarnation has ended"));
    const { directory, links } = host;
    if (!directory.hosts.has(from) && !directory.hasEnded(from)) await directory.refresh();
    if (phase === "closed") return;
    if (directory.hasEnded(from)) dialler.send(createLinkResponse({ diallerIsDead: true }));
    if (!directory.hosts.has(from)) return close("the dialler is not a registered host");
    receive = (batch) => {
      if (!host.hasEnded) links.receive(from, batch);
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
