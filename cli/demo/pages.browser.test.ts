import { once } from "node:events";
import { connect as dial, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../sdk/client/node.ts";
import { pair, patiently, phone, Visitor, WebDemo } from "./fixtures/browser.ts";

const demo = new WebDemo();

/** What reaches past the screen, the game's frame, or its own box. */
const cutOff = ({ page }) =>
  page.evaluate(() =>
    [...document.querySelectorAll("nav > *, main *, aside button, .card, .host, .figure")]
      .filter((node) => {
        const box = node.getBoundingClientRect();
        const frame = node.closest("main")?.getBoundingClientRect() ?? { left: 0, right: 360, top: -1e9, bottom: 1e9 };
        const isOutside =
          box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom;
        const overflows = node.matches("button, .seat, .host") && node.scrollWidth > node.clientWidth;
        return box.width > 0 && (isOutside || overflows);
      })
      .map((node) => node.outerHTML.slice(0, 60)),
  );

/** Taps a place of the arena, whose field has a margin of 22 px. */
async function tap({ page }, { x, y }) {
  const { width } = await page.locator("#field").boundingBox();
  const scale = (width - 44) / 100;
  await page.tap("#field", { position: { x: 22 + x * scale, y: 22 + y * scale } });
}

/** A way to the demo that can be cut, as a phone's is in a tunnel. */
async function startLine() {
  const sockets = new Set();
  let isUp = true;
  const server = createServer((near) => {
    if (!isUp) return near.destroy();
    const far = dial(Number(new URL(demo.origin).port), "127.0.0.1");
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const setUp = (up) => {
    isUp = up;
    if (!up) for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    setUp(false);
    server.close();
  });
  return { origin: `http://127.0.0.1:${server.address().port}`, setUp };
}

// It comes first, since a page of an earlier test would give up its seat at any moment.
test("a visitor who finds an arena full gets another", async () => {
  const filler = async () => {
    const session = await connect(demo.origin.replace("http", "ws"), { credentials: "arena" });
    onTestFinished(() => session.close());
    return session.joinOrCreate("arena", { request: { name: "Filler" } });
  };
  let room = await filler();
  while (room.view.ships.size < 8) room = await filler();
  const cy = await demo.open("/", "Cy");
  await cy.sees("#scores", "Cy");
  expect(await cy.text("#scores")).not.toContain("Filler");
});

test("on a phone the arena fits, a tap steers, and a reload keeps the name, the score and the ship", async () => {
  const ann = await demo.open("/", "Ann", phone);
  await ann.sees("#about", "Roll the fleet");
  await ann.sees("#scores", "Ann");
  await tap(ann, { x: 80, y: 75 });
  const near = { x: expect.closeTo(80, -1), y: expect.closeTo(75, -1) };
  await expect.poll(() => ann.ship("Ann"), patiently).toMatchObject(near);
  while (ann.ship("Ann").coins === 0) await tap(ann, ann.arena.coin);
  await ann.shoot("arena-360");
  expect(await cutOff(ann)).toEqual([]);

  const [ids, { coins }] = [[...ann.arena.ships.keys()], ann.ship("Ann")];
  await ann.page.reload();
  await ann.sees("#scores", "Ann");
  expect([...ann.arena.ships.keys()]).toEqual(ids);
  expect(Number(await ann.text("#scores li:has-text('Ann') b"))).toBeGreaterThanOrEqual(coins);
  expect([await ann.page.inputValue("#name"), await ann.text("#notice"), ann.seen.errors]).toEqual(["Ann", "", []]);
});

test("after Enter the keys steer, and a copy of the tab does not take the ship", async () => {
  const bob = await demo.open("/", "Bob");
  await bob.page.keyboard.down("KeyD");
  await expect.poll(() => bob.ship("Bob")?.x, patiently).toBeGreaterThan(55);
  expect(await bob.page.inputValue("#name")).toBe("Bob");

  // A page that another opens starts with a copy of its sessionStorage.
  const [popup] = await Promise.all([bob.page.waitForEvent("popup"), bob.page.evaluate(() => void open("/"))]);
  await new Visitor(popup).sees("#scores", "Bob");
  await expect.poll(async () => (await bob.text("#scores")).match(/Bob/g).length, patiently).toBe(2);
  expect(bob.seen).toEqual({ opened: 1, closed: 0, errors: [] });
});

test("on a phone, a game with the bot leaves a waiting human alone, keeps the focus and outlasts a reload", async () => {
  const [waiting, ann] = [
    await demo.open("/tic-tac-toe", "Waiting"),
    await demo.open("/tic-tac-toe", "Annabel", phone),
  ];
  await waiting.page.dblclick("#find");
  await waiting.sees("#verdict", "Waiting");
  await ann.sees("#about", "Kill my host");
  await ann.shoot("tic-tac-toe-360-start");
  expect(await cutOff(ann)).toEqual([]);

  await ann.page.press("#bot", "Enter");
  await ann.sees("#verdict", "Your turn.");
  const focus = () => ann.page.evaluate(() => document.activeElement.ariaLabel);
  expect(await focus()).toBe("cell 5");
  await ann.page.keyboard.press("Enter");
  await expect.poll(() => ann.board(), patiently).toContain("O");
  expect(await focus()).toBe("cell 5: X");
  await ann.shoot("tic-tac-toe-360");
  expect(await cutOff(ann)).toEqual([]);

  const board = await ann.board();
  await ann.page.reload();
  await ann.sees("#verdict", "Your turn.");
  expect([await ann.board(), await ann.text("#X"), await ann.text("#O")]).toEqual([board, "You: Annabel", "Bot"]);

  const next = await demo.open("/tic-tac-toe", "Next");
  await next.page.click("#find");
  await waiting.sees("#O", "Next");
  expect([await waiting.text("#notice"), ann.seen.errors]).toEqual(["", []]);
});

test("a page that is offline says so and logs in again, and its opponent learns why the game is over", async () => {
  const line = await startLine();
  const [ann, bob] = [await demo.open(`${line.origin}/tic-tac-toe`, "Ann"), await demo.open("/tic-tac-toe", "Bob")];
  await pair(ann, bob);
  await bob.sees(".room-version", "version");
  line.setUp(false);
  await ann.sees("main", "The connection is down");
  expect(await ann.text("main")).not.toContain("Your turn.");
  await ann.shoot("tic-tac-toe-offline");

  await bob.sees("#verdict", "You win: your opponent has left.");
  line.setUp(true);
  await ann.sees("#notice", "logged in again");
  await ann.shoot("tic-tac-toe-back");
  await ann.page.click("#bot");
  await ann.sees("#X", "You: Ann");

  await bob.sees(".room-host", "no room");
  expect([await bob.text(".moves"), await bob.text(".room-version")]).toEqual(["–", ""]);
  expect(await bob.page.getByRole("button", { name: "Kill my host" }).isDisabled()).toBe(true);
});

test("after a restart of the server, a page says what happened and plays again", async () => {
  const ann = await demo.open("/", "Ann");
  await ann.sees("#scores", "Ann");
  await demo.stop();
  await ann.sees("main", "The connection is down");
  await demo.start();
  await ann.sees("#notice", "server restarted");
  await ann.sees("#scores", "Ann");
  expect((await ann.text("#scores")).match(/Ann|Vega/g).toSorted()).toEqual(["Ann", "Vega"]);
  await ann.page.keyboard.down("ArrowUp");
  await expect.poll(() => ann.ship("Ann").y, patiently).toBeLessThan(45);
});
