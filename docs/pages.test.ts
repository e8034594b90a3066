import { spawnSync } from "node:child_process";
import { existsSync, globSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import * as sdk from "../sdk/index.ts";
import { readPage } from "./fixtures/markdown.ts";

const checkout = join(import.meta.dirname, "..");
const pages = globSync(["*.md", "docs/*.md", "examples/**/*.md"], { cwd: checkout }).map((name) => ({
  name,
  ...readPage(join(checkout, name)),
}));

test("every relative link leads to a file, and to a heading if it names one", () => {
  const local = pages.flatMap(({ name, links }) =>
    links.filter((link) => !URL.canParse(link)).map((link) => ({ name, link })),
  );
  const broken = local.filter(({ name, link }) => {
    const [file, anchor] = link.split("#");
    const path = join(checkout, file === "" ? name : join(dirname(name), file));
    return !existsSync(path) || (anchor !== undefined && !readPage(path).anchors.includes(anchor));
  });
  expect(local).not.toEqual([]);
  expect(broken).toEqual([]);
});

// Each block is a module. One that begins with `// name.ts` can be imported by the others of its page, and one that
// imports nothing has the SDK's functions. Anything else that a fragment needs goes in `<!-- given ... -->` before it.
test("every TypeScript block compiles against the source", () => {
  const folder = mkdtempSync(join(tmpdir(), "handover-docs-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const files = [];
  for (const { name, blocks } of pages) {
    mkdirSync(join(folder, name), { recursive: true });
    for (const { code, line, file, given } of blocks.filter(({ language }) => /^(ts|typescript)$/.test(language))) {
      const imports = /^import /m.test(code) ? "" : `import { ${Object.keys(sdk).join()} } from "handover";`;
      // The padding makes the line of an error that of the page.
      const rooted = code.replaceAll('from "../', `from "${relative(join(folder, name), checkout)}/`);
      const source = `${"\n".repeat(line - 1)}${rooted}\n${imports}\n${given}`;
      files.push(join(name, file ?? `${line}.ts`));
      writeFileSync(join(folder, files.at(-1)), source, { flag: "wx" });
    }
  }
  symlinkSync(join(checkout, "node_modules"), join(folder, "node_modules"));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module" }));
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ extends: join(checkout, "tsconfig.json"), files }));

  const { status, stdout } = spawnSync(join(checkout, "node_modules/.bin/tsc"), { cwd: folder, encoding: "utf8" });
  expect(files).not.toEqual([]);
  expect(stdout).toBe("");
  expect(status).toBe(0);
});
