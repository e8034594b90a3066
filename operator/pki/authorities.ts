import type { V1Secret } from "@kubernetes/client-node";
import { ApiError, tolerate, type Api } from "../kube/api.ts";
import { createAuthority, type Authority } from "./certificates.ts";

/**
 * Three authorities are trusted and the middle one signs. Each is therefore known to everyone for a whole period before
 * its first certificate, and for a whole period after its last.
 */
export interface Authorities {
  readonly version: 1;
  readonly rotatedAt: string;
  /** The certificate lifetime that was configured at `rotatedAt`. */
  readonly lifetimeMs: number;
  /**
   * The lifetime at the rotation before. A sidecar may take that long to hear of `next`, whatever the settings are now.
   */
  readonly holdMs: number;
  /** The certificate of the authority that signed before. Its key is thrown away. */
  readonly previous: string;
  readonly current: Authority;
  readonly next: Authority;
}

export function trustedBy({ previous, current, next }: Authorities): string {
  return previous + current.certificate + next.certificate;
}

/** Shifts the authorities by one. Without `from`, makes a first set. */
export async function rotate(from: Authorities | undefined, lifetimeMs: number, nowMs: number): Promise<Authorities> {
  return {
    version: 1,
    rotatedAt: new Date(nowMs).toISOString(),
    lifetimeMs,
    holdMs: from?.lifetimeMs ?? 0,
    previous: from?.current.certificate ?? "",
    current: from?.next ?? (await createAuthority(nowMs)),
    next: await createAuthority(nowMs),
  };
}

export interface AuthoritySecret {
  readonly api: Api;
  readonly namespace: string;
  readonly name: string;
  readonly rotateEveryMs: number;
  readonly lifetimeMs: number;
}

const field = "authorities.json";

/**
 * Finds, creates or rotates the authorities. A Secret that was deleted is written again from `known`, since a new set
 * would cut off every running sidecar.
 */
export async function ensureAuthorities(where: AuthoritySecret, known?: Authorities): Promise<Authorities> {
  const { api, namespace, name, rotateEveryMs, lifetimeMs } = where;
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const secret = await api.get<V1Secret>(`${secrets}/${name}`).catch(tolerate(404));
  const found = secret && read(secret);
  if (found && Date.now() - Date.parse(found.rotatedAt) < Math.max(rotateEveryMs, found.holdMs)) return found;
  const authorities = (found ? undefined : known) ?? (await rotate(found, lifetimeMs, Date.now()));
  const body = {
    metadata: { name, resourceVersion: secret?.metadata?.resourceVersion },
    stringData: { [field]: JSON.stringify(authorities) },
  };
  try {
    await (secret ? api.patch(`${secrets}/${name}`, body) : api.create(secrets, body));
    return authorities;
  } catch (error) {
    if (error instanceof ApiError && error.status === 409) return ensureAuthorities(where, known); // The other replica won.
    throw error;
  }
}

function read({ metadata, data }: V1Secret): Authorities {
  try {
    const authorities = JSON.parse(Buffer.from(data?.[field] ?? "", "base64").toString()) as Authorities;
    if (authorities.version === 1) return authorities;
  } catch {
    // The parser's message would quote key material.
  }
  throw new Error(`the Secret ${metadata?.name} holds no ${field} of version 1`);
}
