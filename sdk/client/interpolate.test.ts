import { expect, test, vi } from "vitest";
import { interpolate } from "./interpolate.ts";

/** A room whose updates take 40 ms to come, on a server whose clock is far ahead. */
function scene(view, options) {
  let now = 40;
  vi.spyOn(performance, "now").mockImplementation(() => now);
  let listener;
  const room = { view, time: 1e12, onUpdate: (each) => (listener = each) };
  const smooth = interpolate(room, options);
  return {
    update: (atMs, change, { lateMs = 0, serverShiftMs = 0 } = {}) => {
      [now, room.time] = [atMs + 40 + lateMs, 1e12 + atMs + serverShiftMs];
      change(room.view);
      listener();
    },
    /** What is drawn of the server's moment `atMs`. */
    drawn: (atMs) => ((now = atMs + 140), smooth()),
    drawnAt: (pageMs) => ((now = pageMs), smooth()),
  };
}

test("it blends the named numbers, turns the short way round, and leaves the rest as it was", () => {
  const ship = { x: 0, y: 0, hp: 9, heading: 3.1, trail: { x: [0] } };
  const { update, drawn } = scene(
    {
      ships: new Map([
        ["a", ship],
        ["gone", { x: 7 }],
      ]),
    },
    { fields: ["x", "y"], angles: ["heading"], teleport: 100 },
  );
  update(50, ({ ships }) => {
    Object.assign(ship, { x: 10, y: 500, hp: 1, heading: -3.1, trail: { x: [2] } });
    ships.delete("gone");
    ships.set("new", { x: 1 });
  });
  const half = { x: 5, y: 0, hp: 9, heading: expect.closeTo(Math.PI), trail: { x: [1] } };
  expect(drawn(25).ships).toEqual(
    new Map([
      ["a", half],
      ["gone", { x: 7 }],
    ]),
  );
  expect(drawn(500).ships).toEqual(
    new Map([
      ["a", ship],
      ["new", { x: 1 }],
    ]),
  );
});

test("what has stood still starts to move when it did, and not before", () => {
  const { update, drawn } = scene({ x: 0 }, { fields: ["x"] });
  update(5_000, (view) => (view.x = 10));
  expect([drawn(4_900).x, drawn(4_950).x, drawn(5_000).x]).toEqual([0, 5, 10]);
});

test.each([0, -60_000, 60_000, -300, 300])(
  "motion stays even through jitter, and a move to a clock %d ms off",
  (shiftMs) => {
    const { update, drawnAt } = scene({ x: 0 }, { fields: ["x"] });
    const steps = [];
    let [tick, last] = [1, 0];
    const lateMs = () => (tick * 7) % 25;
    for (let pageMs = 40; pageMs < 8_000; pageMs += 8) {
      for (; tick * 33 + 40 + lateMs() <= pageMs; tick++)
        update(tick * 33, (view) => (view.x += 33), { lateMs: lateMs(), serverShiftMs: tick > 60 ? shiftMs : 0 });
      const { x } = drawnAt(pageMs);
      if (pageMs > 400) steps.push(x - last);
      last = x;
    }
    expect(Math.min(...steps)).toBeGreaterThanOrEqual(0);
    expect(Math.max(...steps)).toBeLessThan(40);
    expect(steps.filter((step) => Math.abs(step - 8) > 4).length).toBeLessThan(steps.length / 20);
    expect(8_000 - last).toBeLessThan(180);
  },
);
