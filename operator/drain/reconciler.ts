import { isDeepStrictEqual } from "node:util";
import { tolerate, type Api } from "../kube/api.ts";
import type { RecordEvent } from "../kube/events.ts";
import { apiVersion } from "../names.ts";
import { noticesBetween, planDrain, type DrainView } from "./plan.ts";
import { drainsPath, isAutomatic, type DrainStatus, type HostDrain } from "./resource.ts";

export interface DrainContext {
  readonly api: Api;
  readonly record: RecordEvent;
  /** How long a finished automatic drain stays. */
  readonly retentionMs: number;
  readonly onFinished: (drain: HostDrain, status: DrainStatus) => void;
}

/** Writes the status, and removes an automatic drain when its time is up. Returns how soon to look again. */
export async function reconcileDrain(
  drain: HostDrain,
  view: DrainView,
  { api, record, retentionMs, onFinished }: DrainContext,
): Promise<number | undefined> {
  const { namespace, name, uid, resourceVersion } = drain.metadata;
  if (drain.metadata.deletionTimestamp !== undefined) return undefined;
  const path = `${drainsPath(namespace)}/${name}`;
  const status = JSON.parse(JSON.stringify(planDrain(drain, view))) as DrainStatus; // As the server would return it.
  if (!isDeepStrictEqual(status, drain.status)) {
    // A conflict means that the copy is old, and the watch is about to bring the new one.
    const patch = { metadata: { resourceVersion }, status: { finishedAt: null, ...status } };
    if (!(await api.patch(`${path}/status`, patch).catch(tolerate(404, 409)))) return undefined;
    const subject = { apiVersion, kind: "HostDrain", namespace, name, uid };
    for (const notice of noticesBetween(drain.status, status)) record(subject, notice);
    if (status.finishedAt && !drain.status?.finishedAt) onFinished(drain, status);
  }
  if (!isAutomatic(drain) || status.finishedAt === undefined) return undefined;
  const keepMs = Date.parse(status.finishedAt) + retentionMs - view.nowMs;
  if (keepMs > 0) return keepMs;
  await api.delete(path, uid).catch(tolerate(404, 409));
  return undefined;
}
