import type { Clock, Random } from "../../common/clock.ts";
import { HandoverError } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import type { SidecarFrame } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { Agenda } from "./agenda.ts";
import { Calls, ignore } from "./calls.ts";
import { Control } from "./control.ts";
import type { LinkEnvironment } from "./environment.ts";
import { Postbag } from "./postbag.ts";
import { RoomFinder } from "./rooms/finder.ts";
import { SidecarLink } from "./sidecar-link.ts";

export interface UplinkListener {
  /** A frame that is not the answer to a call or to an operation. */
  received(body: SidecarFrame["body"]): void;
  /** The incarnation has ended. Its calls fail when this returns. */
  lost(reason: string): void;
  /** There will be no further connection. */
  ended(error: HandoverError | undefined): void;
}

/** A process's way into the fleet: the link to its sidecar, and the calls that it makes over it. It knows no objects. */
export class Uplink {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly agenda: Agenda;
  readonly link: SidecarLink;
  readonly calls: Calls;
  readonly control: Control;
  readonly postbag: Postbag;
  readonly finder: RoomFinder;
  /** There is no sidecar, and a gateway makes this app's calls. */
  readonly isRelayed: boolean;
  /** Resolves once the sidecar has welcomed the process. */
  readonly ready: Promise<void>;
  hostState: HostState = HostState.PREPARING;

  constructor(environment: LinkEnvironment, listener: UplinkListener) {
    const { clock, random, log } = environment;
    let becomeReady = ignore;
    let neverReady: (error: HandoverError) => void = ignore;
    const lose = (reason: string, state: HostState): void => {
      this.hostState = state;
      this.postbag.linkLost();
      listener.lost(reason);
      this.calls.linkLost(reason);
      this.control.linkLost(reason);
      this.finder.linkLost();
    };
    this.ready = new Promise((resolve, reject) => ([becomeReady, neverReady] = [resolve, reject]));
    this.ready.catch(ignore);
    this.clock = clock;
    this.random = random;
    this.log = log;
    this.agenda = new Agenda(clock);
    this.link = new SidecarLink(environment, this.agenda, {
      opened: () => {
        this.hostState = HostState.SERVING;
        this.calls.linkOpened();
        this.postbag.linkOpened();
        becomeReady();
      },
      received: (body) => {
        if (body.case === "result") this.calls.settle(body.value);
        else if (body.case === "accepted") this.calls.accepted(body.value.id);
        else if (body.case === "controlResult") this.control.settle(body.value);
        else if (body.case === "saved" && body.value.id < 0) this.postbag.settle(body.value.id);
        else if (body.case === "stateChanged") this.hostState = body.value.state;
        else if (body.case === "providers") this.finder.setServices(body.value.services);
        else if (body.case === "notice" && body.value.topic !== "") this.finder.receive(body.value);
        else listener.received(body);
      },
      lost: (reason) => lose(reason, HostState.PREPARING),
      ended: (error) => {
        lose("the connection has been closed", HostState.STOPPED);
        this.agenda.close();
        neverReady(error ?? new HandoverError("Closed", "the connection was closed before the sidecar had answered"));
        listener.ended(error);
      },
    });
    this.calls = new Calls(this.link, this.agenda, clock, log);
    this.control = new Control(this.link, this.agenda, clock);
    this.postbag = new Postbag(this.link, this.agenda, clock);
    this.finder = new RoomFinder(this);
    this.isRelayed = environment.isRelayed === true;
  }

  /** 20 characters with 100 random bits. */
  newId(): string {
    const quarter = (): string =>
      Math.floor(this.random() * 2 ** 25)
        .toString(32)
        .padStart(5, "0");
    return quarter() + quarter() + quarter() + quarter();
  }
}
