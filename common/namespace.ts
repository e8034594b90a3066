/** Tells a Kubernetes namespace from earlier ones of the same name. */
export interface NamespaceIdentity {
  /** Its UID, or that of the namespace whose objects it has adopted. */
  readonly id: string;
  /** Milliseconds since 1970. Stored data that names no namespace and is older than this is another's. */
  readonly createdAtMs: number;
}

/** On a namespace: the id of the earlier namespace whose objects its fleets use. */
export const adoptAnnotation = "handover.dev/adopt";

/** An id becomes part of Redis keys. */
export function isNamespaceId(text: string): boolean {
  return /^[\w-]{1,64}$/.test(text);
}
