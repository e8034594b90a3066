import type { LiveObject } from "./object.ts";

// The image of an object's last capture, or the one that it came in. It tells whether a capture is news, and a turn that
// is undone goes back to it.

/** An image up to this size is cut from memory that others share, and would keep all of that alive, so it is copied. */
const copiedBytes = 4 * 2 ** 10;

/** Returns whether the image differs from the one that it replaces. */
export function keepImage(object: LiveObject, image: Uint8Array): boolean {
  const last = lastImageOf(object);
  if (last !== undefined && Buffer.compare(last, image) === 0) return false;
  if (image.length > copiedBytes && image.buffer.byteLength <= 2 * image.length) object.lastImage = image;
  else if (image.length <= copiedBytes && last === object.lastImage && last?.length === image.length) last.set(image);
  else object.lastImage = new Uint8Array(image);
  return true;
}

/** Objects arrive by the thousand, and a string costs far less to make and to collect than memory of its own does. */
export function keepArrivedImage(object: LiveObject, image: Uint8Array): void {
  const { buffer, byteOffset, length } = image;
  if (length > copiedBytes) keepImage(object, image);
  else object.lastImage = Buffer.from(buffer, byteOffset, length).toString("latin1");
}

export function lastImageOf({ lastImage }: LiveObject): Uint8Array | undefined {
  return typeof lastImage === "string" ? Buffer.from(lastImage, "latin1") : lastImage;
}
