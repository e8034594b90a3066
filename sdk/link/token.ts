import { randomBytes } from "node:crypto";
import { keyOf } from "../../common/key.ts";

/** The name under which a host that has `authenticate` offers it. */
export const loginService = "handover.session.v1";
/** How long a gateway waits for a login's answer. */
export const loginMs = 30_000;

// A token says where a stream is and holds its secret. Only the stream's object knows the secret, and only it checks
// it, so any gateway can resume any session and none has a key to configure or leak.

export interface StreamName {
  readonly key: string;
  readonly toSpot: boolean;
  readonly secret: string;
}

/** Never from the injected randomness, which may be seeded. */
export function newSecret(): string {
  return randomBytes(16).toString("base64url");
}

export function formatToken({ key, toSpot, secret }: StreamName): string {
  return `${toSpot ? "s" : "a"}.${secret}.${key}`;
}

export function parseToken(token: string): StreamName | undefined {
  const [, kind, secret = "", type = "", id = ""] = /^([as])\.([\w-]{22})\.([^/]+)\/(.+)$/s.exec(token) ?? [];
  try {
    return { key: keyOf(type, id), toSpot: kind === "s", secret };
  } catch {
    return undefined;
  }
}
