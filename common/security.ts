import type { RotatingIdentity } from "./identity.ts";

/** The certificates of one sidecar. They rotate without dropping a connection. */
export interface Security {
  readonly identity: RotatingIdentity;
  /** The URI in the certificates of its own fleet. The mesh takes no other. */
  readonly fleetIdentity: string;
  close(): void;
}
