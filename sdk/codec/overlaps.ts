export interface Placement {
  readonly buffer: ArrayBufferLike;
  readonly byteOffset: number;
}

/**
 * Node.js cuts Buffers from a pool that also holds strangers' bytes, so a Buffer travels without its ArrayBuffer.
 * This finds the Buffers for which that would cut a tie to another part of the value, and says where each has to lie.
 */
export function placeOverlapping(buffers: readonly Uint8Array[], carried: ReadonlySet<object>): Map<object, Placement> {
  const placements = new Map<object, Placement>();
  const byMemory = new Map<ArrayBufferLike, Uint8Array[]>();
  for (const buffer of buffers) {
    if (carried.has(buffer.buffer)) placements.set(buffer, buffer);
    else if (byMemory.has(buffer.buffer)) byMemory.get(buffer.buffer)!.push(buffer);
    else byMemory.set(buffer.buffer, [buffer]);
  }
  for (const [memory, neighbours] of byMemory) {
    for (const { members, start, end } of overlappingRuns(neighbours)) {
      if (members.length === 1) continue;
      const buffer = memory.slice(start, end);
      for (const member of members) placements.set(member, { buffer, byteOffset: member.byteOffset - start });
    }
  }
  return placements;
}

interface Run {
  readonly members: Uint8Array[];
  readonly start: number;
  end: number;
}

function overlappingRuns(neighbours: Uint8Array[]): Run[] {
  const runs: Run[] = [];
  for (const buffer of neighbours.sort((a, b) => a.byteOffset - b.byteOffset)) {
    const end = buffer.byteOffset + buffer.length;
    const run = runs.at(-1);
    if (run !== undefined && buffer.byteOffset < run.end) {
      run.members.push(buffer);
      run.end = Math.max(run.end, end);
    } else runs.push({ members: [buffer], start: buffer.byteOffset, end });
  }
  return runs;
}
