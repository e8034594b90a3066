import type { HandoverError } from "../../../common/error.ts";
import type { LiveObject } from "../../core/object.ts";

/** What a feature that builds on membership is told, ahead of the app's hooks. */
export interface MembershipObserver {
  memberAdded?(spot: LiveObject, member: string): void;
  /** `self.members` has lost the member. It may be told twice: when that is known, and when `onLeave` runs. */
  memberOut?(spot: LiveObject, member: string): void;
  spotChanged?(actor: LiveObject): void;
  /** These two are about a join that a client waits for. */
  spotChosen?(actor: LiveObject, asker: string, spot: string): void;
  joinFailed?(actor: LiveObject, asker: string, error: HandoverError): void;
}

export const observers: MembershipObserver[] = [];
