import { identities, newKeyPair, RotatingIdentity, type KeyMaterial } from "../../common/identity.ts";
import { trustedBy, type Authorities } from "./authorities.ts";
import { issue, type Subject } from "./certificates.ts";

/** The authorities as this replica last read them, and its own certificate. */
export class Keyring {
  readonly identity: RotatingIdentity;
  /** How long a certificate lasts, before any grace period is added. */
  readonly lifetimeMs: number;
  readonly #dnsNames: readonly string[];
  #authorities: Authorities;
  #issuedAtMs = Date.now();

  static async open(authorities: Authorities, dnsNames: readonly string[], lifetimeMs: number): Promise<Keyring> {
    return new Keyring(authorities, dnsNames, lifetimeMs, await ownMaterial(authorities, dnsNames, lifetimeMs));
  }

  private constructor(authorities: Authorities, dnsNames: readonly string[], lifetimeMs: number, own: KeyMaterial) {
    this.#authorities = authorities;
    this.#dnsNames = dnsNames;
    this.lifetimeMs = lifetimeMs;
    this.identity = new RotatingIdentity(own);
  }

  get authorities(): Authorities {
    return this.#authorities;
  }

  get trusted(): string {
    return trustedBy(this.#authorities);
  }

  /** A certificate is renewed early, so that most of a lifetime is left for an outage of the operator. */
  get renewAfterMs(): number {
    return Math.floor(this.lifetimeMs / 4);
  }

  /** Returns whether the operator's own certificate was replaced. */
  async refresh(authorities: Authorities): Promise<boolean> {
    if (trustedBy(authorities) === this.trusted && Date.now() - this.#issuedAtMs < this.renewAfterMs) return false;
    this.identity.replace(await ownMaterial(authorities, this.#dnsNames, this.lifetimeMs));
    this.#authorities = authorities;
    this.#issuedAtMs = Date.now();
    return true;
  }

  issue(subject: Subject): Promise<string> {
    return issue(this.#authorities.current, subject, Date.now());
  }
}

async function ownMaterial(from: Authorities, dnsNames: readonly string[], lifetimeMs: number): Promise<KeyMaterial> {
  const { publicKey, privateKey } = newKeyPair();
  const subject = { publicKey, identities: [identities.operator], dnsNames, lifetimeMs };
  return { privateKey, certificate: await issue(from.current, subject, Date.now()), authorities: trustedBy(from) };
}
