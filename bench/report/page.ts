const marked = /(<!-- bench: ([\w-]+) -->)[^]*?(<!-- \/bench -->)/g;

/** Replaces what stands between `<!-- bench: NAME -->` and `<!-- /bench -->` with the part of that name. */
export function fill(page: string, parts: ReadonlyMap<string, string>): string {
  const unplaced = new Set(parts.keys());
  const filled = page.replaceAll(marked, (_, opening: string, name: string, closing: string) => {
    if (!unplaced.delete(name)) throw new Error(`the page marks a place for "${name}" that no part is left to fill`);
    return `${opening}\n\n${parts.get(name)}\n\n${closing}`;
  });
  if (unplaced.size > 0) throw new Error(`the page marks no place for ${[...unplaced].join(", ")}`);
  return filled;
}
