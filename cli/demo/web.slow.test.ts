import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { Child } from "../../e2e/processes/fixtures/child.ts";
import { connect } from "../../sdk/client/node.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";

test("the web demo kills a pilot's host, and every arena goes on elsewhere", async () => {
  const main = fileURLToPath(new URL("../main.ts", import.meta.url));
  const demo = new Child(["--import", "tsx", main, "demo", "--web", "--port", "0"]);
  onTestFinished(() => demo.kill());
  const [, address] = /http:\/\/([\d.:]+)/.exec(await demo.line("Open http"));
  const session = await connect(`ws://${address}`, { credentials: "arena" });
  onTestFinished(() => session.close());
  const room = await session.joinOrCreate("arena", { request: { name: "Ann" } });
  const fleetView = async () => (await fetch(`http://${address}/fleet`)).json();
  const host = (await fleetView()).hosts.find(({ rooms }) => rooms.includes(room.id)).id;

  expect((await fetch(`http://${address}/kill?host=${host}`, { method: "POST" })).status).toBe(202);
  await room.request("rename", "Ann again");
  const names = () => [...room.view.ships.values()].map(({ name }) => name);
  await until("the new name is in the view", () => names().includes("Ann again"));
  expect([session.status, session.connections]).toEqual(["connected", 1]);
  const { hosts } = await until("the fleet is whole again", async () => {
    const view = await fleetView();
    return view.activity === "none" && view.hosts.flatMap(({ rooms }) => rooms).length === 24 && view;
  });
  expect(hosts.map(({ id }) => id).sort()).toEqual(["v1-a", "v1-b", "v1-c"]);
  expect(demo.output).not.toContain("[handover]");
}, 120_000);
