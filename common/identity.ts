import { experimental, type ChannelCredentials, type ChannelOptions, type ServerCredentials } from "@grpc/grpc-js";
import { generateKeyPairSync } from "node:crypto";
import type { PeerCertificate, SecureContextOptions } from "node:tls";

/** The URIs by which certificates name their holders. */
export const identities = {
  operator: "handover://operator",
  fleet: (fleet: string): string => `handover://fleet/${fleet}`,
  pod: (uid: string): string => `handover://pod/${uid}`,
} as const;

export function hasIdentity(peer: PeerCertificate | undefined, identity: string): boolean {
  // Node escapes a comma inside a name, so that the separator is unambiguous.
  return peer?.subjectaltname?.split(", ").includes(`URI:${identity}`) === true;
}

/** Peers are dialled by IP address, which TLS does not allow as a server name. */
export const identityChannelOptions: ChannelOptions = { "grpc.ssl_target_name_override": "handover" };

/** All in PEM. */
export interface KeyMaterial {
  readonly privateKey: string;
  readonly certificate: string;
  readonly authorities: string;
}

/** The public key as DER SubjectPublicKeyInfo, and the private key as PEM. */
export function newKeyPair(): { publicKey: Uint8Array; privateKey: string } {
  return generateKeyPairSync("ec", {
    namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "der" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });
}

/**
 * A certificate that can be replaced. New connections use the latest, and open ones are left alone. grpc-js may change
 * `experimental` in a minor release, so package.json admits only its patches.
 */
export class RotatingIdentity implements experimental.CertificateProvider {
  #material: KeyMaterial;
  readonly #listeners = new Map<unknown, () => void>();

  constructor(material: KeyMaterial) {
    this.#material = material;
  }

  get material(): KeyMaterial {
    return this.#material;
  }

  get tls(): SecureContextOptions {
    const { privateKey, certificate, authorities } = this.#material;
    return { key: privateKey, cert: certificate, ca: authorities };
  }

  /** Returns how to withdraw the listener. */
  onReplaced(listener: () => void): () => void {
    this.#listeners.set(listener, listener);
    return () => this.#listeners.delete(listener);
  }

  replace(material: KeyMaterial): void {
    this.#material = material;
    for (const notify of this.#listeners.values()) notify();
  }

  /** For a server that asks for no certificate. */
  serverCredentials(): ServerCredentials {
    // The identity comes first, although grpc-js names these parameters the other way round.
    return experimental.createCertificateProviderServerCredentials(this, null, false);
  }

  /** Accepts only a server that has `identity`. */
  channelCredentials(identity: string): ChannelCredentials {
    return experimental.createCertificateProviderChannelCredentials(this, this, expectServer(identity));
  }

  addCaCertificateListener(listener: experimental.CaCertificateUpdateListener): void {
    this.#listen(listener, () => listener({ caCertificate: Buffer.from(this.#material.authorities) }));
  }

  addIdentityCertificateListener(listener: experimental.IdentityCertificateUpdateListener): void {
    this.#listen(listener, () => {
      const { certificate, privateKey } = this.#material;
      listener({ certificate: Buffer.from(certificate), privateKey: Buffer.from(privateKey) });
    });
  }

  removeCaCertificateListener(listener: experimental.CaCertificateUpdateListener): void {
    this.#listeners.delete(listener);
  }

  removeIdentityCertificateListener(listener: experimental.IdentityCertificateUpdateListener): void {
    this.#listeners.delete(listener);
  }

  #listen(listener: unknown, notify: () => void): void {
    this.#listeners.set(listener, notify);
    // A server is not ready for the first update until the call that adds its listener has returned.
    queueMicrotask(notify);
  }
}

export function expectServer(identity: string): {
  checkServerIdentity: (host: string, peer: PeerCertificate) => Error | undefined;
} {
  return {
    checkServerIdentity: (_host, peer) =>
      hasIdentity(peer, identity) ? undefined : new Error(`the server's certificate does not name ${identity}`),
  };
}
