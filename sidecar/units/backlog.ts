import { type Failure, failure } from "../../common/error.ts";
import { createBacklog } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Backlog, Entry } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Outbox } from "../routing/outbox.ts";
import { hasHandler } from "./admission.ts";
import type { Mail, Unit } from "./unit.ts";

export function packBacklog(mailbox: readonly Mail[], outbox: Outbox): Backlog | undefined {
  if (mailbox.length === 0 && outbox.calls.length === 0) return undefined;
  const entries = mailbox.map(({ caller, call, isFirst }) => ({ caller, call, first: isFirst }));
  return createBacklog({ mailbox: entries, outbox: outbox.calls });
}

/** Fills a new unit's mailbox, or says why this host could not run it. */
export function fillMailbox(unit: Unit, entries: readonly Entry[]): Failure | undefined {
  if (entries.length === 0) return undefined;
  const objects = new Map(unit.objects().map((object) => [object.key, object]));
  for (const { caller, call, first } of entries) {
    const to = call && objects.get(call.key);
    if (call === undefined || to === undefined) continue;
    if (!hasHandler(to.type, call.handler)) {
      const handler = JSON.stringify(call.handler);
      return failure(
        "StateIncompatible",
        `${to.key} has a message queued for the handler ${handler}, which the host lacks`,
      );
    }
    unit.push({ to, caller, call, isFirst: first });
  }
  return undefined;
}
