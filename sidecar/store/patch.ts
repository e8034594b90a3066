/**
 * A patch makes one image from the one before it. It is the length of that earlier image, and then steps of three
 * parts: a count of new bytes and those bytes, an offset in the earlier image, and how many bytes to copy from there.
 * Each number has 32 bits, lowest byte first.
 */
const numberBytes = 4;
const stepBytes = 3 * numberBytes;

/** So many equal bytes count as the place where the two images agree again. */
const anchorBytes = 24;
/** Records that resemble each other give false anchors. One of this length is taken to be the true place. */
const longAnchorBytes = 256;
/** Bounds the time that one patch takes to make. An image that changed in more places is written whole. */
const mostSteps = 16_384;

interface Step {
  readonly fresh: Uint8Array;
  readonly from: number;
  readonly count: number;
}

/** A place at which the two images agree. */
interface Anchor {
  readonly inOld: number;
  readonly inNew: number;
}

const view = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/**
 * Returns undefined if the patch would be more than half of `after`. Stretches that did not change are only compared,
 * natively, so most of the time goes by the number of changes and not by the size of the images.
 */
export function makePatch(before: Uint8Array, after: Uint8Array): Uint8Array | undefined {
  const [old, next] = [view(before), view(after)];
  const steps: Step[] = [];
  let size = numberBytes;
  let [inOld, inNew] = [0, 0];
  let shortCopies = 0;
  while (inNew < next.length) {
    const found = findAnchor(old, next, inOld, inNew, shortCopies) ?? { inOld: old.length, inNew: next.length };
    let [from, to] = [found.inOld, found.inNew];
    while (to > inNew && from > 0 && old[from - 1] === next[to - 1]) [from, to] = [from - 1, to - 1];
    const count = equalLength(old, from, next, to);
    size += stepBytes + to - inNew;
    if (size > next.length / 2 || steps.length === mostSteps) return undefined;
    steps.push({ fresh: next.subarray(inNew, to), from, count });
    [inOld, inNew] = [from + count, to + count];
    shortCopies = count < 16 * longAnchorBytes ? shortCopies + 1 : 0;
  }

  const patch = Buffer.allocUnsafe(size);
  let at = patch.writeUInt32LE(old.length);
  for (const { fresh, from, count } of steps) {
    patch.set(fresh, (at = patch.writeUInt32LE(fresh.length, at)));
    at = patch.writeUInt32LE(count, patch.writeUInt32LE(from, at + fresh.length));
  }
  return patch;
}

/** Looks ever further ahead in `next`, and for each place there in an ever wider stretch of `old`. */
function findAnchor(old: Buffer, next: Buffer, inOld: number, inNew: number, shortCopies: number): Anchor | undefined {
  const search = (skip: number, length: number, reach: number): Anchor | undefined => {
    const at = inNew + skip;
    if (at + length > next.length) return undefined;
    // Most changes shift nothing.
    if (equalLength(old, inOld + skip, next, at, length) === length) return { inOld: inOld + skip, inNew: at };
    const wanted = next.subarray(at, at + length);
    const ahead = old.subarray(inOld, inOld + skip + reach + length).indexOf(wanted);
    if (ahead >= 0) return { inOld: inOld + ahead, inNew: at };
    const start = Math.max(0, inOld - reach);
    const behind = old.subarray(start, inOld + length).indexOf(wanted);
    return behind < 0 ? undefined : { inOld: start + behind, inNew: at };
  };
  // Many short copies in a row may mean a false anchor. The wide search runs after 4 of them, 8, 16 and so on.
  const isDoubtful = shortCopies >= 4 && (shortCopies & (shortCopies - 1)) === 0;
  let found = isDoubtful ? search(0, longAnchorBytes, 4_096 * shortCopies) : undefined;
  // The very start is the one place at which the images are not known to differ.
  for (let skip = inNew === 0 ? 0 : 8; found === undefined && inNew + skip < next.length; skip = 2 * skip || 8) {
    found = search(skip, anchorBytes, 256 + 16 * skip);
  }
  return found;
}

/** How many bytes are the same from these two offsets on, up to `most`. */
function equalLength(a: Buffer, inA: number, b: Buffer, inB: number, most: number = Infinity): number {
  const limit = Math.min(most, a.length - inA, b.length - inB);
  // A native comparison costs as much as a loop over about this many bytes.
  const loopBytes = 64;
  let length = 0;
  const loopUntil = (end: number): void => {
    while (length < end && a[inA + length] === b[inB + length]) length++;
  };
  const isSame = (count: number): boolean =>
    length + count <= limit &&
    a.compare(b, inB + length, inB + length + count, inA + length, inA + length + count) === 0;
  loopUntil(Math.min(limit, loopBytes));
  if (length < loopBytes) return length;
  let stride = loopBytes;
  for (; isSame(stride); stride *= 2) length += stride;
  for (stride /= 2; stride >= loopBytes; stride /= 2) if (isSame(stride)) length += stride;
  loopUntil(limit);
  return length;
}

/** A stretch of an image: new bytes, or with `fresh` undefined a copy from an earlier image. */
interface Piece {
  readonly fresh: Uint8Array | undefined;
  /** The offset in `fresh`, or else in the earlier image. */
  readonly from: number;
  readonly count: number;
}

/** An image, as pieces of an earlier one. */
interface Recipe {
  readonly earlierLength: number;
  readonly pieces: readonly Piece[];
}

/**
 * The image that `patches`, oldest first, make of `base`. Throws if they do not belong together. The patches are merged
 * first, so the image is copied once however many there are.
 */
export function applyPatches(base: Uint8Array, patches: readonly Uint8Array[]): Uint8Array {
  if (patches.length === 0) return base;
  const { earlierLength, pieces } = mergeAll(patches.map(readPatch));
  expectLength(base.length, earlierLength);
  const image = new Uint8Array(pieces.reduce((sum, { count }) => sum + count, 0));
  let at = 0;
  for (const { fresh = base, from, count } of pieces) {
    image.set(fresh.subarray(from, from + count), at);
    at += count;
  }
  return image;
}

function readPatch(bytes: Uint8Array): Recipe {
  const patch = view(bytes);
  const earlierLength = patch.readUInt32LE(0);
  const pieces: Piece[] = [];
  for (let at = numberBytes; at < patch.length; at += stepBytes) {
    const freshCount = patch.readUInt32LE(at);
    if (freshCount > 0) pieces.push({ fresh: patch, from: at + numberBytes, count: freshCount });
    at += freshCount;
    const [from, count] = [patch.readUInt32LE(at + numberBytes), patch.readUInt32LE(at + 2 * numberBytes)];
    if (from + count > earlierLength) throw new RangeError("a patch copies from past the end of its image");
    if (count > 0) pieces.push({ fresh: undefined, from, count });
  }
  return { earlierLength, pieces };
}

/** By halves, so that no piece is handled once for every patch. */
function mergeAll(recipes: readonly Recipe[]): Recipe {
  if (recipes.length === 1) return recipes[0] as Recipe;
  const half = recipes.length >> 1;
  return merge(mergeAll(recipes.slice(0, half)), mergeAll(recipes.slice(half)));
}

function merge(first: Recipe, second: Recipe): Recipe {
  let length = 0;
  const ends = first.pieces.map(({ count }) => (length += count));
  expectLength(length, second.earlierLength);
  const pieces: Piece[] = [];
  for (const piece of second.pieces) {
    if (piece.fresh !== undefined) {
      pieces.push(piece);
      continue;
    }
    const end = piece.from + piece.count;
    for (let at = piece.from, index = firstAbove(ends, at); at < end; index++) {
      const [{ fresh, from, count }, sourceEnd] = [first.pieces[index] as Piece, ends[index] as number];
      const taken = Math.min(end, sourceEnd) - at;
      pieces.push({ fresh, from: from + count - (sourceEnd - at), count: taken });
      at += taken;
    }
  }
  return { earlierLength: first.earlierLength, pieces };
}

function firstAbove(rising: readonly number[], value: number): number {
  let [low, high] = [0, rising.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((rising[middle] as number) > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

function expectLength(actual: number, expected: number): void {
  if (actual !== expected)
    throw new RangeError(`a patch is for an image of ${expected} bytes, and met one of ${actual}`);
}
