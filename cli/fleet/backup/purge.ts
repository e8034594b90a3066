import { alter, type Reach } from "./alter.ts";
import { type Census, pagesOf, type Scope } from "./scope.ts";

/** Removes the scope's objects, and counts them in `purged`. */
export async function purgeObjects(reach: Reach, scope: Scope, purged: Census): Promise<void> {
  const { entry } = reach;
  const isFleet = scope.key === undefined && scope.type === undefined;
  // Letters go first, since each would start its receiver again.
  if (isFleet) while (!(await entry.purgeRemains({})).done);
  for await (const page of pagesOf(entry, scope)) {
    if (page.length > 0) await alter(reach, page, 0, (objects, vacated) => entry.purge({ objects, vacated }));
    purged.add(page.map(({ key }) => key));
  }
}
