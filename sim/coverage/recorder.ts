import { Session } from "node:inspector/promises";
import { pathToFileURL } from "node:url";
import type { Place } from "./surface.ts";

/**
 * Has V8 note which blocks run, in the modules that are loaded from now on. The returned function ends that, and gives
 * a test of whether a place has run. Node blanks types out, so offsets in the source hold for the code.
 */
export async function recordBlocks(): Promise<() => Promise<(place: Place) => boolean>> {
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.startPreciseCoverage", { detailed: true, callCount: false });
  return async () => {
    const { result } = await session.post("Profiler.takePreciseCoverage");
    session.disconnect();
    const blocks = new Map(result.map(({ url, functions }) => [url, functions.flatMap(({ ranges }) => ranges)]));
    // Blocks are listed outside in, so the last one around a place is the innermost.
    return ({ file, offset }) =>
      !!blocks
        .get(pathToFileURL(file).href)
        ?.findLast(({ startOffset, endOffset }) => startOffset <= offset && offset < endOffset)?.count;
  };
}
