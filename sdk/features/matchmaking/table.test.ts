import { expect, test } from "vitest";
import { readQuery, type Row } from "../../link/rooms/query.ts";
import { seededRandom } from "../../testing/seeded-random.ts";
import { fullestFirst, type Item, oldestFirst, RoomTable } from "./table.ts";

const rowOf = (id: number, members: number, more: object): Row => ({
  id: `r${id}`,
  members,
  maxMembers: 9,
  locked: false,
  ...more,
});

test.each([1, 2, 3, 4])("a search gives what filtering and sorting all rooms would, seed %i", (seed) => {
  const random = seededRandom(seed);
  const below = (end: number) => Math.floor(random() * end);
  const pick = <Value>(...values: Value[]) => values[below(values.length)]!;
  const order = pick(oldestFirst, fullestFirst);
  const table = new RoomTable(order);
  const all = new Map<string, Item>();
  /** In the order of their kinds. */
  const tags = [null, false, true, -1, 2, 10, "10", "2", "a"];
  const range = () => ({ min: pick(undefined, below(20)), max: pick(undefined, 20 + below(20)) });
  for (let round = 0; round < 1_500; round++) {
    const row = rowOf(below(200), below(5), { tag: pick(...tags), rating: below(40) });
    const item = random() < 0.2 ? undefined : { row, generation: below(50) };
    table.set(row.id, item);
    if (item === undefined) all.delete(row.id);
    else all.set(row.id, item);

    const where: Record<string, unknown> = {
      tag: pick<unknown>(undefined, pick(...tags), [pick(...tags), pick(...tags)], [], range()),
      rating: pick<unknown>(undefined, undefined, below(40), range()),
      members: pick(undefined, undefined, below(5)),
    };
    const [field, sign, limit] = [pick("", "tag", "rating", "members"), pick(1, -1), pick(1, 3, 500)];
    const fits = (value, condition) =>
      condition === undefined ||
      (Array.isArray(condition) || typeof condition !== "object" || condition === null
        ? [condition].flat().includes(value)
        : typeof value === "number" && value >= (condition.min ?? value) && value <= (condition.max ?? value));
    const rank = ({ row: each }: Item) => (field === "tag" ? tags.indexOf(each["tag"]!) : Number(each[field] ?? 0));
    const expected = [...all.values()]
      .filter((each) => Object.keys(where).every((name) => fits(each.row[name], where[name])))
      .toSorted((a, b) => sign * (rank(a) - rank(b)) || order(a, b));
    const query = readQuery({ where, orderBy: field && (sign < 0 ? "-" : "") + field });
    const ids = (items: Item[]) => items.map((each) => each.row.id);
    expect(ids(table.find(query, limit, { steps: Infinity })!)).toEqual(ids(expected.slice(0, limit)));
  }
});

test("among 100,000 rooms, the usual searches look at few, and a hard one keeps to its allowance", () => {
  const table = new RoomTable(fullestFirst);
  for (let id = 0; id < 100_000; id++) {
    const [mode, region] = id < 50_000 ? ["ffa", "east"] : ["duel", "west"];
    const row = rowOf(id, id < 50_000 ? 8 : 1, { mode, region, rating: (id * 7_919) % 3_001 });
    table.set(row.id, { row, generation: id });
  }
  const stepsFor = (wanted: object) => {
    table.find(readQuery(wanted), 10, { steps: Infinity });
    const allowance = { steps: 4_096 };
    return table.find(readQuery(wanted), 10, allowance) && 4_096 - allowance.steps;
  };
  expect(stepsFor({})).toBe(10);
  expect(stepsFor({ where: { mode: "duel" } })).toBe(10);
  expect(stepsFor({ where: { mode: "duel" }, orderBy: "-rating" })).toBeLessThan(100);
  expect(stepsFor({ where: { mode: "duel", rating: { min: 1_400, max: 1_600 } } })).toBeLessThan(500);
  expect(stepsFor({ where: { mode: "duel", rating: 7 }, orderBy: "members" })).toBeLessThan(100);
  expect(stepsFor({ where: { mode: "duel", region: "east" } })).toBeUndefined();
});
