/** When each object's timer ticked on one host, by key, on the clock of `nowMs`. */
export type TickLog = ReadonlyMap<string, readonly number[]>;

/** The times between two ticks of one object on one host, where they overlap the stretch. */
export function gapsWithin(log: TickLog, fromMs: number, toMs: number): number[] {
  return [...log.values()].flatMap((times) =>
    times.flatMap((atMs, i) => (i > 0 && atMs > fromMs && times[i - 1]! < toMs ? [atMs - times[i - 1]!] : [])),
  );
}

/** For each object, the time from its last tick on the source to its first on the target. */
export function gapsAcross(source: TickLog, target: TickLog): number[] {
  return [...source].map(([key, times]) => {
    const arrivedMs = target.get(key)?.[0];
    if (arrivedMs === undefined) throw new Error(`${key} did not tick after its move`);
    return arrivedMs - times.at(-1)!;
  });
}
