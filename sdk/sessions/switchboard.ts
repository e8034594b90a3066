import type { Notice } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { ToHostFormat } from "../../proto/gen/handover/session/v1/session_format.ts";
import type { Authenticate } from "../api/sessions.ts";
import type { Caller } from "../runtime/caller.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { acknowledge } from "./backlog.ts";
import { Line } from "./line.ts";
import { answerLogin } from "./login.ts";
import { readNotice } from "./notices.ts";
import { confirmRoom } from "./rooms.ts";
import { disconnect } from "./streams.ts";

/** A host's lines to the gateways. Acknowledgements and checks take no turn. */
export class Switchboard {
  readonly #runtime: Runtime;
  readonly #authenticate: Authenticate | undefined;
  readonly #lines = new Map<string, Line>();
  #due: Line[] = [];

  constructor(runtime: Runtime, authenticate: Authenticate | undefined) {
    this.#runtime = runtime;
    this.#authenticate = authenticate;
  }

  lineTo(gateway: string): Line {
    let line = this.#lines.get(gateway);
    if (line === undefined) this.#lines.set(gateway, (line = new Line(this.#runtime, gateway)));
    return line;
  }

  flushSoon(line: Line): void {
    if (this.#due.push(line) === 1) this.#runtime.clock.defer(this.#flush);
  }

  /** `fleet` is for `authenticate` to make calls with. */
  receive(notice: Notice, fleet: Caller): void {
    const line = this.lineTo(notice.incarnation);
    const { logins = [], acks = [], calls = [] } = readNotice(this.#runtime, ToHostFormat, notice) ?? {};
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
      void answerLogin(fleet, this.#authenticate, login).then((result) =>
        line.report({ case: "login", value: { id: login.id, ...result } }),
      );
    }
  }

  gatewayEnded(gateway: string): void {
    const line = this.#lines.get(gateway);
    if (line === undefined) return;
    this.#lines.delete(gateway);
    for (const outlet of Array.from(line.outlets.values())) {
      outlet.later("onDisconnect", (self) => outlet.kept.gateway === gateway && disconnect(self, outlet));
    }
  }

  linkLost(): void {
    for (const line of this.#due) line.discard();
    this.#lines.clear();
  }

  readonly #flush = (): void => {
    const due = this.#due;
    this.#due = [];
    for (const line of due) line.flush();
    this.#runtime.link.flush();
  };
}
