import { expect, test } from "vitest";
import { pair, patiently, WebDemo } from "./fixtures/browser.ts";

const markup = "<img src=x onerror=alert(1)>";
const demo = new WebDemo();

const fleetView = async () => (await fetch(`${demo.origin}/fleet`)).json();
const fleetIsAtRest = () => expect.poll(fleetView, patiently).toMatchObject({ activity: "none" });

/** Resolves with the new version, once the roll has begun. */
async function roll({ page }) {
  await Promise.all([page.waitForResponse("**/roll"), page.getByRole("button", { name: "Roll the fleet" }).click()]);
  return (await fleetView()).version;
}

/** Resolves once the page's room runs on another host. */
async function killHost(visitor) {
  const host = await visitor.text(".room-host");
  await visitor.page.getByRole("button", { name: "Kill my host" }).click();
  await expect.poll(() => visitor.text(".room-host"), patiently).not.toBe(host);
}

test("two pages play one game of tic-tac-toe through a roll and a crash, on the sockets that they began with", async () => {
  const [x, o] = [await demo.open("/tic-tac-toe", "Ann"), await demo.open("/tic-tac-toe", markup)];
  await pair(x, o);
  await x.place(0);
  await o.place(4);
  await x.sees(".room-version", "version v1");

  const version = await roll(x);
  await x.place(8);
  for (const each of [x, o]) await each.sees(".room-version", `version ${version}`);
  await o.place(2);
  await x.shoot("tic-tac-toe");
  await x.place(6);
  await fleetIsAtRest();
  expect((await fleetView()).hosts.map((host) => host.version)).toEqual([version, version, version]);
  await killHost(o);
  await o.place(3);
  await x.place(7);

  await x.sees("#verdict", "You win.");
  await o.sees("#verdict", "You lose.");
  for (const each of [x, o]) {
    expect(await each.board()).toBe("X.OOO.XXX");
    expect(await each.text(".seats")).toContain(markup);
    expect(await each.page.locator("img").count()).toBe(0);
    expect(each.seen).toEqual({ opened: 1, closed: 0, errors: [] });
  }
});

test("a visitor steers among bots, through a roll and a crash", async () => {
  await fleetIsAtRest();
  const visitor = await demo.open("/", markup);
  const { page } = visitor;
  await visitor.sees("#scores", markup);
  await visitor.sees("#scores", "Vega");
  await visitor.sees(".room-version", "version");
  async function flyUntil(key, place) {
    await page.keyboard.down(key);
    await expect.poll(() => visitor.ship(markup), patiently).toMatchObject(place);
    await page.keyboard.up(key);
  }
  await flyUntil("ArrowRight", { x: 100, y: 50 });

  await visitor.sees(".room-version", `version ${await roll(visitor)}`);
  await visitor.shoot("arena");
  await flyUntil("KeyS", { x: 100, y: 100 });
  expect([await visitor.text(".moves"), await visitor.text(".gap")]).toEqual(["1", expect.stringMatching(/^\d+ ms$/)]);

  await fleetIsAtRest();
  await killHost(visitor);
  await flyUntil("KeyA", { x: 0 });
  expect(await page.locator("img").count()).toBe(0);
  expect(visitor.seen).toEqual({ opened: 1, closed: 0, errors: [] });
});

test.for(["roll", "kill"])("another site cannot %s the fleet", async (action) => {
  await fleetIsAtRest();
  const headers = { origin: "https://example.com" };
  const { status } = await fetch(`${demo.origin}/${action}`, { method: "POST", headers });
  expect([status, (await fleetView()).activity]).toEqual([403, "none"]);
});
