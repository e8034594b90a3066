/** What the demo answers to `GET /fleet`. */
export interface FleetView {
  /** Oldest first. */
  readonly hosts: readonly ShownHost[];
  /** The version that the fleet runs, or is rolling to. */
  readonly version: string;
  /** The fleet does one thing at a time. */
  readonly activity: "none" | "roll" | "crash";
  readonly news: string;
}

export interface ShownHost {
  readonly id: string;
  readonly version: string;
  /** A host and its replacement share this. */
  readonly replica: string;
  readonly state: string;
  readonly rooms: readonly string[];
}
