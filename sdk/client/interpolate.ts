import type { InterpolateOptions, LiveView } from "./room-types.ts";

/** An update that is this late is taken to be on time from now on. */
const lostMs = 1_000;
/** How fast the estimate of the network's delay follows updates that are late, and those that are early. */
const drift = { late: 0.02, early: 0.3 };

/**
 * Returns a function to call for each frame. It gives the view as it was a moment ago, with the named fields between
 * the two updates around that moment, so that what moves 30 times a second can be drawn smoothly.
 */
export function interpolate<View>(
  room: LiveView<View>,
  { fields, angles = [], delayMs = 100, teleport = Infinity }: InterpolateOptions,
): () => View {
  const history: { time: number; view: View }[] = [];
  /** The page's clock less the server's, as an update comes. */
  let offset = performance.now() - room.time;
  let shownAt = -Infinity;
  const record = (): void => {
    const now = performance.now();
    const error = now - room.time - offset;
    const last = history.at(-1);
    // The next host's clock may differ. Moving the past along with it keeps the picture smooth.
    const hasJumped = error > lostMs || error < -delayMs / 2 || (last && room.time < last.time);
    offset += error * (hasJumped ? 1 : error > 0 ? drift.late : drift.early);
    if (hasJumped) {
      shownAt -= error;
      for (const each of history) each.time -= error;
    }
    // A view that does not change is not sent, so it stood still until just now.
    if (last && room.time - last.time > delayMs) history.push({ time: room.time - delayMs, view: last.view });
    history.push({ time: room.time, view: structuredClone(room.view) });
    while (history[1] && history[1].time < now - offset - delayMs - lostMs) history.shift();
  };
  record();
  room.onUpdate(record);

  const blend = (from: unknown, to: unknown, share: number, field: string): unknown => {
    if (typeof from === "number" && typeof to === "number") {
      if (angles.includes(field)) return from + share * Math.atan2(Math.sin(to - from), Math.cos(to - from));
      return fields.includes(field) && Math.abs(to - from) < teleport ? from + share * (to - from) : from;
    }
    if (!from || !to || typeof from !== "object" || Object.getPrototypeOf(from) !== Object.getPrototypeOf(to))
      return from;
    if (from instanceof Map)
      return new Map(Array.from(from, ([key, each]) => [key, blend(each, (to as typeof from).get(key), share, field)]));
    if (Array.isArray(from)) return from.map((each, index) => blend(each, (to as unknown[])[index], share, field));
    if (from instanceof Set || from instanceof Uint8Array) return from;
    return Object.fromEntries(
      Object.entries(from).map(([key, each]) => [key, blend(each, Reflect.get(to, key), share, key)]),
    );
  };

  return () => {
    const time = (shownAt = Math.max(shownAt, performance.now() - offset - delayMs));
    const index = Math.max(
      0,
      history.findLastIndex((each) => each.time <= time),
    );
    const [from, to] = [history[index]!, history[index + 1]];
    if (!to || time <= from.time) return from.view;
    return blend(from.view, to.view, (time - from.time) / (to.time - from.time), "") as View;
  };
}
