/**
 * For a view: a Map with what `show` returns for each entry, and without the entries for which that is undefined or
 * false. So `select(ships, (ship) => isNear(ship) && { x: ship.x, y: ship.y })` hides both ships and fields.
 */
export function select<Key, Value, Shown>(
  entries: ReadonlyMap<Key, Value>,
  show: (value: Value, key: Key) => Shown,
): Map<Key, Exclude<Shown, undefined | false>> {
  const selected = new Map<Key, Exclude<Shown, undefined | false>>();
  entries.forEach((value, key) => {
    const shown = show(value, key);
    if (shown !== undefined && shown !== false) selected.set(key, shown as Exclude<Shown, undefined | false>);
  });
  return selected;
}
