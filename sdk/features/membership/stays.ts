import { Attachment } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";

// A `$kick` can wait in a mailbox while its Actor leaves and joins the same Spot again. So a stay is named by the id of
// the join that began it, and a `$kick` names the stay that it ends.

/** An Actor remembers this many stays. */
const remembered = 4;

/** The ids of an Actor's latest joins that landed, the newest last. */
export const staysOf: Attachment<string[]> = new Attachment();

export function beginStay(actor: LiveObject, joinId: string): void {
  staysOf.set(actor, [...(staysOf.get(actor) ?? []), joinId].slice(-remembered));
}

/** False for a stay that the Actor does not know, as after a crash. */
export function isEarlierStay(actor: LiveObject, joinId: string | undefined): boolean {
  const stays = staysOf.get(actor) ?? [];
  return joinId !== undefined && stays.includes(joinId) && stays.at(-1) !== joinId;
}
