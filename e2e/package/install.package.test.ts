import { build } from "esbuild";
import manifest from "handover/package.json" with { type: "json" };
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readPage } from "../../docs/fixtures/markdown.ts";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { checkout } from "../drivers/driver.ts";
import { installOldestNode, oldestNode, Project, snapshot } from "./fixtures/project.ts";

const tutorial = readPage(join(checkout, "docs/tutorial.md")).blocks;
const scratch = mkdtempSync(join(tmpdir(), "handover-package-"));
const node = await installOldestNode(join(scratch, "node"));
const projects = {
  tarball: new Project(join(scratch, "tarball"), node),
  "git URL": new Project(join(scratch, "git"), node),
};
/** These two have nothing but handover, and the second lacks its optional packages, as the image does. */
const [alone, lean] = ["alone", "lean"].map((name) => new Project(join(scratch, name), node));
afterAll(() => rmSync(scratch, { recursive: true }));

const counterApp = `import { defineActor, serve } from "handover";

const counter = defineActor({
  type: "counter",
  state: () => ({ total: 0 }),
  handlers: { add: (self, amount: number) => (self.state.total += amount) },
});
const host = await serve({ actors: [counter] });
const total: number = await host.actor(counter, "c1").request("add", 5);
console.log("the total is", total);
`;

beforeAll(async () => {
  const source = new Project(join(scratch, "source"));
  await snapshot(source.folder);
  const pack = async () => {
    symlinkSync(join(checkout, "node_modules"), join(source.folder, "node_modules"));
    return join(source.folder, (await source.run("npm", "pack", "--silent")).trim());
  };
  const install = async (project, spec, ...more) => {
    project.write("package.json", JSON.stringify({ type: "module" }));
    await project.run("npm", "install", "--prefer-offline", "--no-audit", await spec, ...more);
    for (const { file, code } of tutorial) if (file) project.write(file, code);
    project.write("counter.ts", counterApp);
  };
  const tarball = pack();
  const tools = ["zod", "typescript", "tsx", "@types/node"];
  await Promise.all([
    install(projects.tarball, tarball, ...tools),
    install(projects["git URL"], `git+file://${source.folder}`, ...tools),
    install(alone, tarball, "--engine-strict"),
    install(lean, tarball, "--omit=optional"),
  ]);
});

test("these tests run on the oldest Node that engines names", async () => {
  expect(await alone.run("node", "--version")).toBe(`v${oldestNode}`);
});

test("an app that installs handover gives it under 40 MB of disk", async () => {
  const kibibytes = parseInt(await alone.run("du", "-sk", "node_modules"));
  expect(kibibytes * 1024).toBeLessThan(40e6);
});

test("every import in the package finds its library, and the name that it asks for", async () => {
  const { errors, warnings } = await build({
    absWorkingDir: alone.folder,
    entryPoints: ["node_modules/handover/dist/**/*.js"],
    bundle: true,
    splitting: true,
    platform: "node",
    format: "esm",
    outdir: "unused",
    write: false,
    logLevel: "silent",
    logOverride: { "import-is-undefined": "error" },
  });
  expect([...errors, ...warnings]).toEqual([]);
});

test("both commands print their version", async () => {
  for (const name of ["handover", "kubectl-handover"]) {
    expect(await lean.run(`node_modules/.bin/${name}`, "--version")).toBe(manifest.version);
  }
});

test("the operator asks for a newer Node, and on one it goes to its cluster", async () => {
  const server = `127.0.0.1:${await freePort()}`;
  const kubeconfig = {
    clusters: [{ name: "c", cluster: { server: `https://${server}` } }],
    users: [{ name: "u", user: {} }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  };
  lean.write("kubeconfig", JSON.stringify(kubeconfig));
  const flags =
    "--namespace n --name h --pod-name p --pod-ip 127.0.0.1 --webhook-port 9443 --http-port 8080 --sidecar {}".split(
      " ",
    );
  const runOn = (node) =>
    lean.run("env", "KUBECONFIG=kubeconfig", node, "node_modules/.bin/handover", "operator", ...flags);
  await expect(runOn("node")).rejects.toThrow("the operator needs Node 22.19 or later");
  await expect(runOn(process.execPath)).rejects.toThrow(`ECONNREFUSED ${server}`);
});

test.each([
  ["dev counter.ts", "tsx and chokidar"],
  ["check app.ts app.ts", "tsx"],
  ["demo --web", "esbuild"],
])("without the optional packages, handover %s says what to install", async (words, tools) => {
  await expect(lean.run("node_modules/.bin/handover", ...words.split(" "))).rejects.toThrow(
    new RegExp(`ended with 2:\n.*needs ${tools},.*npm install --include=optional`),
  );
});

async function startDev(project, app) {
  const dev = project.start("handover", "dev", app, "--listen", "127.0.0.1:0");
  return { dev, url: /ws:\S+/.exec(await dev.line("clients connect to"))[0] };
}

// Together, since it mostly pauses for its viewer.
test("the demo runs, however the package was installed", async () => {
  const runs = [lean, projects["git URL"]].map((project) => project.run("npx", "--no", "handover", "demo"));
  for (const output of await Promise.all(runs)) expect(output).toContain("Ledger clean. Every message ran once");
});

describe.each(Object.entries(projects))("installed from a %s", (_, project) => {
  test("handover dev runs a ten-line app", async () => {
    const { dev } = await startDev(project, "counter.ts");
    expect(await dev.line("the total is")).toBe("the total is 5");
  });

  test("handover check compares two versions", async () => {
    const check = (next) => project.run("node_modules/.bin/handover", "check", "counter.ts", next);
    project.write("renamed.mjs", counterApp.replaceAll(": number", "").replaceAll("total", "sum"));
    await Promise.all([
      check("counter.ts"),
      expect(check("renamed.mjs")).rejects.toThrow(/ended with 1:.*total.*sum/s),
    ]);
  });

  test("the web demo serves its pages", async () => {
    const demo = project.start("handover", "demo", "--web", "--port", "0");
    const [site] = /http:\/\/[\d.:]+/.exec(await demo.line("Open http"));
    for (const script of ["arena.js", "tic-tac-toe.js"]) {
      expect(await (await fetch(`${site}/${script}`)).text()).toContain("WebSocket");
    }
  });

  test("the types resolve, and refuse a wrong payload", async () => {
    project.write("store.ts", 'export type * from "handover/store";');
    project.write("wrong.ts", counterApp.replace('"add", 5', '"add", "five"'));
    const failure = await project.run("npx", "--no", "tsc").catch((error) => error.message);
    rmSync(join(project.folder, "wrong.ts"));
    expect(failure.match(/^.*error TS\d+/gm)).toEqual([expect.stringMatching(/^wrong\.ts.*TS2345/)]);
  });

  test("the SDK, its client and its test kit load neither the Kubernetes client nor Redis", async () => {
    project.write(
      "spy.js",
      `import { appendFileSync } from "node:fs";
      export const load = (url, context, next) => (appendFileSync("loaded.txt", url + "\\n"), next(url, context));`,
    );
    project.write(
      "imports.js",
      `import { register } from "node:module";
      register("./spy.js", import.meta.url);
      for (const entry of ["handover", "handover/client", "handover/testing"]) await import(entry);`,
    );
    await project.run("node", "imports.js");
    const packages = new Set(project.read("loaded.txt").match(/(?<=node_modules\/)(@[^/]+\/)?[^/]+/g));
    expect(packages).toContain("@bufbuild/protobuf");
    expect([...packages].filter((name) => /kubernetes|redis/.test(name))).toEqual([]);
    expect(project.read("loaded.txt")).not.toContain("/vendor/");
  });

  test("the chart is there, with its CRD", () => {
    const chart = "node_modules/handover/dist/chart";
    expect(project.read(`${chart}/Chart.yaml`)).toContain("name: handover");
    expect(project.read(`${chart}/files/hostdrains.yaml`)).toBe(
      readFileSync(join(checkout, "crds/hostdrains.yaml"), "utf8"),
    );
  });
});

describe("the tutorial", () => {
  const project = projects.tarball;

  test("has a test that passes", async () => {
    expect(await project.run("npx", "--no", "--", "tsx", "--test", "game.test.ts")).toMatch(/pass 1$/m);
  });

  test("gives its table a new field while its bots play", async () => {
    const { dev, url } = await startDev(project, "app.ts");
    await dev.line("v1 is serving");
    const [ann, bob] = ["ann", "bob"].map((name) => project.start("tsx", "bot.ts", name, url));
    await ann.line('"sticks":20');

    let game = project.read("game.ts");
    for (const { code } of tutorial.filter(({ language }) => language === "diff")) {
      const without = (sign) => code.replaceAll(new RegExp(`^[${sign}].*\n`, "gm"), "").replaceAll(/^./gm, "");
      expect(game).toContain(without("+"));
      game = game.replace(without("+"), without("-"));
    }
    project.write("game.ts", game);
    await project.run("npx", "--no", "tsc");
    await Promise.all([ann, bob].map((bot) => bot.line('"round":2')));

    const piles = ann.lines.flatMap((line) => /"sticks":(\d+)/.exec(line)?.[1] ?? []);
    expect(piles.filter((pile, index) => pile !== piles[index - 1]).join(" ")).toMatch(
      /^21 20 19 16 15 12 11 8 7 4 3 21/,
    );
    expect([ann.output, bob.output].join()).not.toMatch(/resuming|closed/);
  });
});
