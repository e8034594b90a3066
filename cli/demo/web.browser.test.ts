import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Child } from "../../e2e/processes/fixtures/child.ts";

const main = fileURLToPath(new URL("../main.ts", import.meta.url));
const markup = "<img src=x onerror=alert(1)>";
let demo, browser, origin;

beforeAll(async () => {
  demo = new Child(["--import", "tsx", main, "demo", "--web", "--port", "0"]);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath });
  origin = /http:\/\/[\d.:]+/.exec(await demo.line("Open http"))[0];
});

afterAll(async () => {
  await browser?.close();
  expect(await demo.terminate()).toBe(0);
  expect(demo.output).not.toContain("[handover]");
});

/** The sockets are counted by the browser, and not by the page's own code. */
async function open(path, name) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
  onTestFinished(() => page.close());
  page.setDefaultTimeout(60_000);
  const seen = { opened: 0, closed: 0, errors: [] };
  let push;
  page.on("websocket", (socket) => {
    socket.on("framereceived", ({ payload }) => {
      push =
        JSON.parse(payload)
          .findLast(([, , kind]) => kind === "push")
          ?.at(-1) ?? push;
    });
    seen.opened++;
    socket.on("close", () => seen.closed++);
  });
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
  await page.goto(origin + path);
  await page.fill("#name", name);
  const text = (selector) => page.locator(selector).textContent();
  return {
    page,
    seen,
    text,
    lastPush: () => push,
    sees: (selector, wanted) => expect.poll(() => text(selector), { timeout: 60_000 }).toContain(wanted),
    shoot: (file) => page.screenshot({ path: join(tmpdir(), "handover-screenshots", `${file}.png`) }),
  };
}

const fleetView = async () => (await fetch(`${origin}/fleet`)).json();
const fleetIsAtRest = () => expect.poll(fleetView, { timeout: 60_000 }).toMatchObject({ activity: "none" });

/** Resolves with the new version, once the roll has begun. */
async function roll({ page }) {
  await Promise.all([page.waitForResponse("**/roll"), page.getByRole("button", { name: "Roll the fleet" }).click()]);
  return (await fleetView()).version;
}

/** Resolves once the page's room runs on another host. */
async function killHost({ page, text }) {
  const host = await text(".room-host");
  await page.getByRole("button", { name: "Kill my host" }).click();
  await expect.poll(() => text(".room-host"), { timeout: 60_000 }).not.toBe(host);
}

test("two pages play one game of tic-tac-toe through a roll and a crash, on the sockets that they began with", async () => {
  const pages = [await open("/tic-tac-toe", "Ann"), await open("/tic-tac-toe", markup)];
  for (const { page } of pages) await page.click("#find");
  for (const { sees } of pages) await sees(".seats", "(you)");
  const [x, o] = (await pages[0].text("#X")).includes("(you)") ? pages : pages.toReversed();
  const place = ({ page }, cell) => page.locator("#board button").nth(cell).click();
  await place(x, 0);
  await place(o, 4);
  const firstHost = await x.text(".room-host");

  const version = await roll(x);
  await place(x, 8);
  for (const { sees } of pages) await sees(".room-version", `version ${version}`);
  await place(o, 2);
  await x.shoot("tic-tac-toe");
  await place(x, 6);
  await fleetIsAtRest();
  expect((await fleetView()).hosts.map((host) => host.version)).toEqual([version, version, version]);
  await killHost(o);
  await place(o, 3);
  await place(x, 7);

  await x.sees("#verdict", "You win.");
  await o.sees("#verdict", "You lose.");
  for (const { page, seen, text } of pages) {
    const marks = await page.locator("#board button").evaluateAll((cells) => cells.map((cell) => cell.dataset.mark));
    expect(marks.join("")).toBe("X.OOO.XXX");
    expect(await text(".room-host")).not.toBe(firstHost);
    expect(await text(".seats")).toContain(markup);
    expect(await page.locator("img").count()).toBe(0);
    expect(seen).toEqual({ opened: 1, closed: 0, errors: [] });
  }
});

test("a visitor steers among bots, through a roll and a crash", async () => {
  await fleetIsAtRest();
  const visitor = await open("/", markup);
  const { page, seen, sees, lastPush } = visitor;
  await sees("#scores", markup);
  await sees("#scores", "Vega");
  const ship = () => lastPush().ships.find(({ name }) => name === markup);
  async function flyUntil(key, place) {
    await page.keyboard.down(key);
    await expect.poll(ship, { timeout: 60_000 }).toMatchObject(place);
    await page.keyboard.up(key);
  }
  await page.locator("#name").blur();
  await flyUntil("ArrowRight", { x: 100, y: 50 });

  await sees(".room-version", `version ${await roll(visitor)}`);
  await visitor.shoot("arena");
  await flyUntil("KeyS", { x: 100, y: 100 });
  expect(await visitor.text(".moves")).toBe("1");

  await fleetIsAtRest();
  await killHost(visitor);
  await flyUntil("KeyA", { x: 0 });
  expect(await page.locator("img").count()).toBe(0);
  expect(seen).toEqual({ opened: 1, closed: 0, errors: [] });
});

test.for(["roll", "kill"])("another site cannot %s the fleet", async (action) => {
  await fleetIsAtRest();
  const { status } = await fetch(`${origin}/${action}`, { method: "POST", headers: { origin: "https://example.com" } });
  expect([status, (await fleetView()).activity]).toEqual([403, "none"]);
});
