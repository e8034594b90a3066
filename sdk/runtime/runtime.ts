import type { Clock, Random } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostOptions } from "../api/host.ts";
import { Switchboard } from "../sessions/switchboard.ts";
import { Agenda } from "./agenda.ts";
import { Calls } from "./calls.ts";
import { Catalogue } from "./catalogue.ts";
import { Checkpoints } from "./checkpoints.ts";
import { Control } from "./control.ts";
import type { AppEnvironment } from "./environment.ts";
import { Link, type LinkListener } from "./link.ts";
import { checkedMs } from "./payload.ts";
import { Residents } from "./residents.ts";
import { SharingCheck } from "./sharing.ts";
import { Vitals } from "./vitals.ts";

/** The parts of one app, through which each reaches the others. */
export class Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly betweenTurns: AppEnvironment["betweenTurns"];
  readonly longTurnMs: number;
  readonly catalogue: Catalogue;
  readonly agenda: Agenda;
  readonly link: Link;
  readonly switchboard: Switchboard;
  readonly calls: Calls = new Calls(this);
  readonly control: Control = new Control(this);
  readonly residents: Residents = new Residents(this);
  readonly checkpoints: Checkpoints = new Checkpoints(this);
  readonly sharing: SharingCheck = new SharingCheck();
  readonly vitals: Vitals = new Vitals();
  hostState: HostState = HostState.PREPARING;
  /** The turns and the background work that are under way. */
  working: number = 0;
  /** The close hooks that are under way. */
  readonly closing: Set<Promise<void>> = new Set();

  constructor(options: HostOptions, environment: AppEnvironment, listener: LinkListener) {
    this.clock = environment.clock;
    this.random = environment.random;
    this.log = environment.log;
    this.betweenTurns = environment.betweenTurns;
    this.longTurnMs = checkedMs("longTurnMs", options.longTurnMs ?? 1_000);
    this.catalogue = new Catalogue(options);
    this.agenda = new Agenda(this.clock);
    this.switchboard = new Switchboard(this, options.authenticate);
    this.link = new Link(environment, this.agenda, this.catalogue.offering, listener);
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
