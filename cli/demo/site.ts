import { build } from "esbuild";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener } from "node:http";
import { fileURLToPath } from "node:url";
import { messageOf } from "../../common/error.ts";
import { isAllowed } from "../../gateway/origins.ts";
import type { GameFleet } from "./game-fleet.ts";

interface Answer {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

const examples = fileURLToPath(new URL("../../examples/", import.meta.url));
const pages = { "/": "arena", "/tic-tac-toe": "tic-tac-toe" };

/** The games' pages, `GET /fleet`, `POST /roll` and `POST /kill?host=ID`. */
export async function createSite(games: GameFleet): Promise<RequestListener> {
  const files = new Map<string, Answer>();
  for (const [path, name] of Object.entries(pages)) {
    const folder = `${examples}${name}/web`;
    files.set(path, { type: "text/html", body: await readFile(`${folder}/index.html`, "utf8") });
    // With no extension it is page.ts in a checkout, and page.js in the built package.
    files.set(`/${name}.js`, { type: "text/javascript", body: await bundle(`${folder}/page`) });
    files.set(`/${name}.css`, { type: "text/css", body: await bundle(`${folder}/style.css`) });
  }

  async function answer({ method, url = "", headers }: IncomingMessage): Promise<Answer> {
    const [path = "", query] = url.split("?");
    if (path === "/fleet") return { type: "application/json", body: JSON.stringify(await games.view()) };
    const isAction = method === "POST" && (path === "/roll" || path === "/kill");
    if (!isAction) return files.get(path) ?? { status: 404, body: "Not found\n" };
    if (!isAllowed([], headers.origin, headers.host)) return { status: 403, body: "Not from another site\n" };
    if (path === "/roll") games.roll();
    else games.kill(new URLSearchParams(query).get("host"));
    return { status: 202, body: "" };
  }

  return (request, response) => {
    void answer(request)
      .catch((caught: unknown): Answer => ({ status: 500, body: messageOf(caught) }))
      .then(({ status = 200, type = "text/plain", body }) => {
        const headers = {
          "content-type": `${type}; charset=utf-8`,
          "content-security-policy": "default-src 'self'; img-src data:",
          "cache-control": "no-store",
        };
        response.writeHead(status, headers).end(body);
      });
  };
}

async function bundle(entry: string): Promise<string> {
  const { outputFiles } = await build({ entryPoints: [entry], bundle: true, format: "esm", write: false });
  return outputFiles[0]!.text;
}
