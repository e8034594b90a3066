import { plainCodec } from "../codec/index.ts";
import { noBytes } from "../link/payload.ts";

/**
 * The layout of an image, format 1:
 *
 *   1 byte    the format
 *   1 byte    what the body is, by `contents`
 *   4 bytes   the state's version, big-endian
 *   4 bytes   the length of the parts, big-endian
 *   parts     nothing, or an encoded record that holds each part's written form under its name
 *   body      nothing, the encoded state, or an encoded Map from versions to the state encoded in each
 *
 * An image that may end up in the store can have the state in several versions. The first is the header's.
 */
const format = 1;
const headerBytes = 10;
export const contents = { blank: 0, stateless: 1, state: 2, versions: 3 } as const;

/**
 * The 0.1.0 SDK refuses an image with a part that it does not know, but it never looks into this one, which means nothing
 * for an object that has started. So a record under this name holds the parts that a reader can do without.
 */
export const annexPart = "wasInUse";

export interface Head {
  readonly content: number;
  readonly version: number;
  readonly parts: Record<string, unknown> | undefined;
}

export function writeHead({ content, version, parts }: Head): Buffer {
  const encodedParts = parts === undefined ? noBytes : plainCodec.encode(parts, "image", { skims: true });
  const head = Buffer.allocUnsafe(headerBytes + encodedParts.length);
  head[0] = format;
  head[1] = content;
  head.writeUInt32BE(version, 2);
  head.writeUInt32BE(encodedParts.length, 6);
  head.set(encodedParts, headerBytes);
  return head;
}

export function readImage(bytes: Uint8Array): Head & { readonly body: Uint8Array } {
  const image = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (image[0] !== format) throw new Error(`the image has format ${image[0]}, and this SDK reads format ${format}`);
  const bodyAt = headerBytes + image.readUInt32BE(6);
  const parts = bodyAt === headerBytes ? undefined : plainCodec.decode(image.subarray(headerBytes, bodyAt));
  return {
    content: image.readUInt8(1),
    version: image.readUInt32BE(2),
    parts: withAnnexOpened(parts as Head["parts"]),
    body: image.subarray(bodyAt),
  };
}

function withAnnexOpened(parts: Head["parts"]): Head["parts"] {
  if (typeof parts?.[annexPart] !== "object") return parts;
  const { [annexPart]: annex, ...others } = parts;
  return { ...others, ...annex };
}

export function bodyOf(image: Uint8Array): Uint8Array {
  return image.subarray(headerBytes + new DataView(image.buffer, image.byteOffset).getUint32(6));
}

export function versionOf(image: Uint8Array): number {
  return new DataView(image.buffer, image.byteOffset).getUint32(2);
}

/** The same image with one more part. */
export function withPart(image: Uint8Array, name: string, written: unknown): Uint8Array {
  const { content, version, parts, body } = readImage(image);
  return Buffer.concat([writeHead({ content, version, parts: { ...parts, [name]: written } }), body]);
}

export function writeVersions(states: ReadonlyMap<number, Uint8Array>): Uint8Array {
  // The codec carries a Buffer without the rest of its memory.
  const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);
  return plainCodec.encode(new Map(Array.from(states, ([version, state]) => [version, asBuffer(state)])), "image");
}

/** The encoded state in each version that the image has. */
export function statesIn({ content, version, body }: Head & { readonly body: Uint8Array }): [number, Uint8Array][] {
  if (content === contents.versions) return [...(plainCodec.decode(body) as Map<number, Uint8Array>)];
  return content === contents.state ? [[version, body]] : [];
}
