import { type Failure, failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { PendingCall } from "./lane.ts";

/** Says why a call missed its deadline, and whether it may run all the same. */
export function timeoutOf({ stage, lane, link }: PendingCall, links: MeshLinks, session: StoreSession): Failure {
  const { key, awaits } = lane;
  if (stage === "accepted" && link !== undefined && links.isOpen(link)) {
    if (session.trouble !== undefined)
      return failure(
        "StoreUnavailable",
        `${key} accepted the request, and its reply waits for the store: ${session.trouble}`,
        true,
      );
    return failure("DeadlineExceeded", `${key} accepted the request and did not reply by its deadline`, true);
  }
  if (stage !== "held") return failure("OutcomeUnknown", `the deadline passed with no word from the host of ${key}`);
  if (awaits === "room") return failure("Overloaded", `the mailbox of ${key} was full until the deadline`);
  if (awaits === "store" && session.trouble !== undefined) {
    return failure("StoreUnavailable", `the store could not say where ${key} is: ${session.trouble}`);
  }
  // A host whose lease is stale turns calls away, and starts nothing.
  if (awaits !== "host" && session.trouble !== undefined)
    return failure("StoreUnavailable", `${key} could not take the call without the store: ${session.trouble}`);
  const cause =
    awaits === "host"
      ? `no host was serving the type ${typeOfKey(key)}`
      : `${key} was moving, starting or out of reach`;
  return failure("DeadlineExceeded", `the call was not delivered by its deadline: ${cause}`);
}
