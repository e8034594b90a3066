import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { startDev } from "../../cli/dev/fixtures/project.ts";
import { readPage } from "../../docs/fixtures/markdown.ts";
import { Child } from "../../e2e/processes/fixtures/child.ts";
import { balance, openShop, post, token } from "./fixtures/shop.ts";

const main = join(import.meta.dirname, "../../cli/main.ts");
const { blocks } = readPage(join(import.meta.dirname, "../../docs/http-api.md"));

async function startGateway(shop) {
  const addresses = ["listen", "http", "api"].map((flag) => `--${flag}=127.0.0.1:0`);
  const flags = [`--socket=${await shop.addSidecar()}`, ...addresses, "--drain-delay=300ms", "--log-level=debug"];
  const child = new Child([main, "gateway", ...flags], { HANDOVER_TOKEN: `${token}\n` });
  onTestFinished(() => child.kill());
  return { child, ...JSON.parse(await child.line('"msg":"listening"')) };
}

async function call(args, env) {
  const child = new Child([main, "call", ...args], env);
  return [await child.exited, child.output];
}

test("the page's curl and Python, and handover call, work against a gateway", async () => {
  const shop = await openShop();
  const { child, address, httpAddress, apiAddress } = await startGateway(shop);
  const env = { PATH: process.env.PATH, HANDOVER_URL: `http://${apiAddress}`, HANDOVER_TOKEN: token };
  const run = async (program, code) => (await promisify(execFile)(program, ["-c", code], { env })).stdout;
  await shop.host.actor(shop.cart, "ann").create();
  expect(await run("sh", blocks.find(({ code }) => code.startsWith("curl")).code)).toBe('{"reply":1}\n');
  const python = `${blocks.find(({ language }) => language === "python").code}
for token, size in [("wrong", 5_000_000), (os.environ["HANDOVER_TOKEN"], 20_000_000)]:
    os.environ["HANDOVER_TOKEN"] = token
    try: call("send", payload="x" * size)
    except HandoverError as error: print(error.code, error.may_have_run)`;
  expect(await run("python3", python)).toBe("2\nUnauthenticated False\nPayloadTooLarge False\n");

  const tokenFile = join(shop.folder, "token");
  await writeFile(tokenFile, `${token}\n`);
  const outcomes = await Promise.all([
    call(["cart/ann", "echo", '{"a":"\\u009b"}', "--token-file", tokenFile], { ...env, HANDOVER_TOKEN: "" }),
    call(["cart/ann", "odd", '"map"'], env),
    call(["cart/ann", "add", "3", "--send"], env),
    call(["cart/ann", "throw"], env),
    call(["cart/ann", "add", "tea"], env),
    call(["cart/ann", "add"], { ...env, HANDOVER_TOKEN: `${token}-not` }),
  ]);
  expect(outcomes).toEqual([
    [0, '{"a":"\\u009b"}'],
    [0, "{ stock: Map(1) { 'tea' => 1 } }"],
    [0, ""],
    [1, expect.stringMatching(/^error: HandlerFailed: .*a bug.*may have run/)],
    [2, expect.stringContaining("the payload is not JSON")],
    [1, "error: Unauthenticated: the token is wrong: it is none of this fleet's tokens"],
  ]);
  expect(await shop.host.actor(shop.cart, "ann").request("items")).toEqual(["tea", "milk", 3]);

  await expect(shop.caller(`http://${address}`)).rejects.toThrow("as the players' port does");
  const metrics = await (await fetch(`http://${httpAddress}/metrics`)).text();
  expect(metrics).toContain('handover_api_calls_total{operation="request",code="OK"} 2');
  expect(child.output).not.toContain(token);
});

test("a gateway's roll fails no call, and its crash loses, repeats and reorders no send", async () => {
  const shop = await openShop();
  const gateways = await Promise.all([startGateway(shop), startGateway(shop), startGateway(shop)]);
  const balancer = await balance(gateways[0].apiAddress);
  const fleet = await shop.caller(balancer.url);
  const ids = ["ann", "bob", "cy"];
  const [ann, bob, cy] = await Promise.all(ids.map((id) => fleet.actor(shop.cart, id).create()));
  let count = 0;
  let isOver = false;
  const sends = [];
  const requests = [];
  const load = (async () => {
    for (; !isOver; count++) {
      sends.push(ann.send("add", count));
      requests.push(
        bob.request("add", count).then(
          () => "OK",
          ({ code }) => code,
        ),
      );
      if (count % 20 === 0) await requests.at(-10);
    }
  })();
  const goOn = (from = count) => vi.waitUntil(() => count > from + 100, 30_000);
  await goOn();
  balancer.targets = [gateways[1].apiAddress];
  expect(await gateways[0].child.terminate()).toBe(0);
  await goOn();
  expect(new Set(await Promise.all(requests))).toEqual(new Set(["OK"]));

  // These wait in the mailbox, so only the store has them once their gateway is dead.
  const held = cy.request("hold", "held").catch(({ code }) => code);
  await shop.entered;
  const stored = await post(balancer.url, "send", { actor: "cart", id: "cy", handler: "add", payload: "stored" });
  expect(stored).toEqual([200, {}]);
  balancer.targets = [gateways[2].apiAddress];
  await gateways[1].child.kill();
  expect(await held).toBe("OutcomeUnknown");
  shop.release();
  await goOn();
  isOver = true;
  await load;

  await Promise.all(sends);
  const all = Array.from({ length: count }, (_, number) => number);
  expect(await ann.request("items")).toEqual(all);
  const [outcomes, ran] = [await Promise.all(requests), await bob.request("items")];
  expect(new Set(ran).size).toBe(ran.length);
  expect(ran.filter((number) => outcomes[number] === "OK")).toEqual(
    all.filter((number) => outcomes[number] !== "OutcomeUnknown"),
  );
  expect(await cy.request("items")).toEqual(["held", "stored"]);
});

test("handover dev serves the API, and the command that it suggests works", async () => {
  const { dev, caller } = startDev({}, ["--api", "127.0.0.1:0"]);
  const [, url, tokenFile] = /call --url (\S+) --token-file "(.*)" TYPE/.exec(await dev.line("try it:"));
  await dev.line("pids");
  const fleet = await caller();
  await expect.poll(() => fleet.actor("other", "a/b").getOrCreate()).toBeDefined();
  expect(await call(["--url", url, "--token-file", tokenFile, "other/a/b", "add"])).toEqual([0, "1"]);
  expect((await post(url, "hosts", {}, {}))[0]).toBe(401);
});
