import type { Notice } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import { ToHostFormat } from "../../../proto/gen/handover/session/v1/session_format.ts";
import type { Authenticate } from "../../api/sessions.ts";
import type { CallSource } from "../../core/call-source.ts";
import type { Services } from "../../core/object.ts";
import { readNotice } from "../../link/notices.ts";
import { acknowledge } from "./backlog.ts";
import { confirmRoom } from "./following.ts";
import type { GatewayLines } from "./line.ts";
import { answerLogin } from "./login.ts";
import { linesOf, type Outlet } from "./outlet.ts";
import { disconnect } from "./streams.ts";

/** Takes what gateways say to a host. Acknowledgements and checks take no turn. */
export class Switchboard {
  readonly #services: Services;
  readonly #lines: GatewayLines<Outlet>;
  readonly #fleet: CallSource;
  readonly #authenticate: Authenticate | undefined;

  /** `fleet` is for `authenticate` to make calls with. */
  constructor(services: Services, fleet: CallSource, authenticate: Authenticate | undefined) {
    this.#services = services;
    this.#lines = linesOf(services);
    this.#fleet = fleet;
    this.#authenticate = authenticate;
  }

  receive(notice: Notice): void {
    const { uplink, vitals } = this.#services;
    const line = this.#lines.to(notice.incarnation);
    const { logins = [], acks = [], calls = [] } = readNotice(uplink, ToHostFormat, notice) ?? {};
    // If the stream has moved, the Replay from its new host has the gateway send these again.
    for (const { route, number, frame } of calls) line.outlets.get(route)?.inbox.add(number, frame);
    for (const { route, acknowledged, check } of acks) {
      const outlet = line.outlets.get(route);
      if (outlet !== undefined) acknowledge(outlet.kept.backlog, acknowledged);
      if (!check) continue;
      if (outlet === undefined) line.report({ case: "position", value: { route, absent: true } });
      else {
        outlet.reportPosition(true);
        confirmRoom(outlet);
      }
    }
    if (this.#authenticate === undefined) return;
    for (const login of logins) {
      void answerLogin(this.#fleet, vitals, this.#authenticate, login).then((result) =>
        line.report({ case: "login", value: { id: login.id, ...result } }),
      );
    }
  }

  gatewayEnded(gateway: string): void {
    for (const outlet of this.#lines.remove(gateway))
      outlet.later("onDisconnect", (self) => outlet.kept.gateway === gateway && disconnect(self, outlet));
  }

  linkLost(): void {
    this.#lines.discardAll();
  }
}
