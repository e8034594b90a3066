import type { Directory } from "./calls.ts";
import type { AnyActor, AnySpot, EntrySpotDefinition } from "./definition.ts";
import type { Authenticate, ClientEvent } from "./sessions.ts";

/** What a host serves, and how much of it. */
export interface HostOptions {
  readonly actors?: readonly AnyActor[];
  readonly spots?: readonly (AnySpot | EntrySpotDefinition)[];
  /** Lets clients log in through a gateway. Without it, none can. */
  readonly authenticate?: Authenticate;
  /** Only for the client's types, which are read from these options. */
  readonly events?: Readonly<Record<string, ClientEvent>>;
  /** This host's share of new objects, relative to the others'. 1 unless given. */
  readonly weight?: number;
  readonly actorCapacity?: number;
  readonly spotCapacity?: number;
  /** Hosts of one group go down together, so they are each other's last choice. */
  readonly maintenanceGroup?: string;
  /** A turn that takes longer is named in a warning. 1 s unless given. */
  readonly longTurnMs?: number;
}

export type HostState = "Preparing" | "Serving" | "Relocating" | "Relocated" | "Draining" | "Stopped" | "Hung";

export interface HostSummary {
  readonly hostId: string;
  readonly appVersion: string;
  readonly state: HostState;
}

export interface HostStatus extends HostSummary {
  readonly actors: number;
  readonly spots: number;
  readonly pinnedUnits: number;
  readonly queuedMessages: number;
  readonly storeReachable: boolean;
}

/** Counts are of units. */
export interface Relocation {
  readonly outcome: "Relocated" | "Blocked";
  /** Why it is blocked, such as TargetUnavailable or DeadlineExceeded. Empty otherwise. */
  readonly reason: string;
  readonly detail: string;
  readonly moved: number;
  readonly remaining: number;
}

export interface Shutdown {
  readonly outcome: "Stopped" | "ForceStopped";
  readonly parked: number;
  /** Units that fall back to their checkpoints, because the deadline came first. */
  readonly abandoned: number;
}

/** A connection to the fleet. It reconnects by itself. */
export interface Fleet extends Directory {
  hosts(): Promise<HostSummary[]>;
  /** Waits for the calls that have been made, and disconnects. A host shuts down first. */
  close(): Promise<void>;
}

export interface Host extends Fleet, HostSummary {
  /** Resolves when the host has stopped for good. Nothing of the SDK keeps the process alive afterwards. */
  readonly stopped: Promise<void>;
  status(): Promise<HostStatus>;
  /** Moves everything to other hosts: those of `targetVersion`, or else of this host's version. */
  relocate(options?: { readonly targetVersion?: string; readonly timeoutMs?: number }): Promise<Relocation>;
  /** Finishes accepted work, parks what is still here and stops. */
  shutdown(options?: { readonly timeoutMs?: number }): Promise<Shutdown>;
  /** Cancels a relocation and takes work again. */
  resume(): Promise<void>;
}
