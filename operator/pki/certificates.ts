import "reflect-metadata";
import * as x509 from "@peculiar/x509";
import { randomUUID } from "node:crypto";

/** Both in PEM. */
export interface Authority {
  readonly certificate: string;
  readonly privateKey: string;
}

export interface Subject {
  /** DER SubjectPublicKeyInfo. */
  readonly publicKey: Uint8Array;
  readonly identities: readonly string[];
  readonly dnsNames?: readonly string[];
  readonly lifetimeMs: number;
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
/** A certificate is valid from this long before it was made, for nodes whose clocks are behind. */
const backdateMs = 5 * 60_000;
/**
 * An authority ends by leaving the trusted set. Its expiry date is far off, so that an operator that was away can
 * recover.
 */
const authorityLifetimeMs = 10 * 365 * 24 * 3_600_000;

export async function createAuthority(nowMs: number): Promise<Authority> {
  const keys = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=handover ${randomUUID()}`,
    notBefore: new Date(nowMs - backdateMs),
    notAfter: new Date(nowMs + authorityLifetimeMs),
    keys,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  const privateKey = x509.PemConverter.encode(await crypto.subtle.exportKey("pkcs8", keys.privateKey), "PRIVATE KEY");
  return { certificate: `${certificate.toString("pem")}\n`, privateKey };
}

/** Returns the certificate in PEM. Throws a DataError for a key that is not ECDSA P-256. */
export async function issue(authority: Authority, subject: Subject, nowMs: number): Promise<string> {
  const issuer = new x509.X509Certificate(authority.certificate);
  const privateKey = x509.PemConverter.decodeFirst(authority.privateKey);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: "CN=handover",
    issuer: issuer.subjectName,
    notBefore: new Date(nowMs - backdateMs),
    notAfter: new Date(nowMs + subject.lifetimeMs),
    publicKey: await crypto.subtle.importKey("spki", new Uint8Array(subject.publicKey), algorithm, true, ["verify"]),
    signingKey: await crypto.subtle.importKey("pkcs8", privateKey, algorithm, false, ["sign"]),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      new x509.SubjectAlternativeNameExtension([
        ...subject.identities.map((value) => ({ type: "url" as const, value })),
        ...(subject.dnsNames ?? []).map((value) => ({ type: "dns" as const, value })),
      ]),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return certificate.toString("pem");
}
