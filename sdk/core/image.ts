import { plainCodec } from "../codec/index.ts";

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
/** stamp.ts has its format. It is in the annex of every object that has started. */
export const stampPart = "stamp";

export interface Head {
  readonly content: number;
  readonly version: number;
  readonly parts: Record<string, unknown> | undefined;
}

/** Leaves room for the header, which is filled in once the parts' length is known. */
const emptyHeader = new Uint8Array(headerBytes);

export function writeHead({ content, version, parts }: Head): Buffer {
  const { buffer, byteOffset, length } =
    parts === undefined
      ? new Uint8Array(headerBytes)
      : plainCodec.encode(parts, "image", { skims: true, prefix: emptyHeader });
  const head = Buffer.from(buffer, byteOffset, length);
  head[0] = format;
  head[1] = content;
  head.writeUInt32BE(version, 2);
  head.writeUInt32BE(length - headerBytes, 6);
  return head;
}

export function readImage(bytes: Uint8Array): Head & { readonly body: Uint8Array } {
  const { content, version, parts, body } = readAsWritten(bytes);
  return { content, version, parts: withAnnexOpened(parts), body };
}

function readAsWritten(bytes: Uint8Array): Head & { readonly body: Uint8Array } {
  const image = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (image[0] !== format) throw new Error(`the image has format ${image[0]}, and this SDK reads format ${format}`);
  const bodyAt = headerBytes + image.readUInt32BE(6);
  return {
    content: image.readUInt8(1),
    version: image.readUInt32BE(2),
    parts: bodyAt === headerBytes ? undefined : readParts(image, bodyAt),
    body: image.subarray(bodyAt),
  };
}

/** Objects arrive by the thousand, and most have a stamp for their only part, which is that of the object before. */
let lastRead: { readonly bytes: Buffer; readonly parts: Head["parts"] } | undefined;

function readParts(image: Buffer, bodyAt: number): Head["parts"] {
  const isSame =
    lastRead?.bytes.length === bodyAt - headerBytes && lastRead.bytes.compare(image, headerBytes, bodyAt) === 0;
  if (isSame) return lastRead!.parts;
  const bytes = image.subarray(headerBytes, bodyAt);
  const parts = plainCodec.decode(bytes) as Record<string, unknown>;
  if (hasOnly(parts, annexPart) && hasOnly(parts[annexPart] as object, stampPart))
    lastRead = { bytes: Buffer.from(bytes), parts };
  return parts;
}

function hasOnly(record: object, name: string): boolean {
  const names = Object.keys(record);
  return names.length === 1 && names[0] === name;
}

function withAnnexOpened(parts: Head["parts"]): Head["parts"] {
  if (typeof parts?.[annexPart] !== "object") return parts;
  const annex = parts[annexPart] as Head["parts"];
  if (hasOnly(parts, annexPart)) return annex;
  const { [annexPart]: _, ...others } = parts;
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
  const { content, version, parts, body } = readAsWritten(image);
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
