import { messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { tolerate, type Api } from "./api.ts";

interface Subject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export interface Notice {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
}

export type RecordEvent = (subject: Subject, notice: Notice) => void;

/** Events are a courtesy: nothing waits for one, and one that fails is only logged. */
export function eventRecorder(api: Api, log: Log): RecordEvent {
  return (involvedObject, notice) => {
    const now = new Date().toISOString();
    api
      .create(`/api/v1/namespaces/${involvedObject.namespace}/events`, {
        metadata: { generateName: "handover-" },
        involvedObject,
        ...notice,
        source: { component: "handover-operator" },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      })
      .catch(tolerate(403, 404)) // The namespace is being deleted.
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, "could not record an event"));
  };
}
