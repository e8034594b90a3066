import { encode } from "../../proto/format/index.ts";
import { createHostInfo, HostInfoFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type HostInfo, HostState, type Offering } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type Position, unchecked } from "../releases/standing.ts";
import type { Settings } from "../settings.ts";

interface ProfileNeeds {
  readonly incarnationId: string;
  readonly settings: Settings;
  readonly offering: Offering;
  /** The app holds its answers until the store has their state, so a wrong guess that it is dead loses none. */
  readonly confirmsAnswers: boolean;
  /** The operator expects this host to go soon. */
  isDeparting(): boolean;
}

/** What this incarnation says about itself in the host table. Only `Lifecycle` and `Probation` change it. */
export class Profile {
  state: HostState = HostState.PREPARING;
  isTerminating = false;
  /** The app does not answer. */
  isHung = false;
  position: Position = unchecked;
  private readonly needs: ProfileNeeds;

  constructor(needs: ProfileNeeds) {
    this.needs = needs;
  }

  get isReady(): boolean {
    return this.state !== HostState.PREPARING;
  }

  /** The host is not on its way out. Whether it takes new objects also depends on its position. */
  get isServing(): boolean {
    return this.shownState === HostState.SERVING;
  }

  /** The state that others see. A hang interrupts any other, and leaves it as it was. */
  get shownState(): HostState {
    return this.isHung && this.state !== HostState.STOPPED ? HostState.HUNG : this.state;
  }

  /** The host has begun to park whatever it holds. It never goes back from that. */
  get isClosing(): boolean {
    return this.state === HostState.DRAINING || this.state === HostState.STOPPED;
  }

  get offersTypes(): boolean {
    return this.needs.offering.types.length > 0;
  }

  /** How long this host may be silent before it is marked dead, or 0 if it gets the whole lease. */
  get silenceMs(): number {
    const { confirmsAnswers, settings } = this.needs;
    const { silenceMs, leaseMs } = settings.timings;
    return confirmsAnswers && this.offersTypes && silenceMs < leaseMs ? silenceMs : 0;
  }

  info(): HostInfo {
    const { incarnationId: incarnation, offering, settings, confirmsAnswers } = this.needs;
    const { hostId, address, appVersion, revision } = settings;
    const departing = this.needs.isDeparting() || this.isTerminating;
    const { shownState: state, silenceMs } = this;
    return createHostInfo({
      incarnation,
      hostId,
      address,
      appVersion,
      offering,
      departing,
      state,
      silenceMs,
      confirmsAnswers,
      revision,
      ...(this.offersTypes && this.position),
    });
  }

  encodedInfo(): Uint8Array {
    return encode(HostInfoFormat, this.info());
  }
}
