// A web backend with no sidecar, which calls the chat's players through the HTTP API.
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { connect } from "../../sdk/index.ts";
import { closedLoop } from "../load/loop.ts";
import type { Timing } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";

type Way = "json" | "request" | "send";

export interface BackendApi {
  echo(way: Way, inFlight: number, textLength: number, durationMs: number): Promise<Timing>;
}

const type = "chat-player";
const { url, tokenFile } = given<{ url: string; tokenFile: string }>();
const token = readFileSync(tokenFile, "utf8");
const fleet = await connect({ url, token });
const players = await Promise.all(Array.from({ length: 256 }, (_, i) => fleet.actor(type, `${i}`).getOrCreate()));

function post(body: object): Promise<unknown> {
  const options = { method: "POST", headers: { authorization: `Bearer ${token}` } };
  return new Promise((resolve, reject) => {
    request(`${url}/v1/request`, options, (response) => resolve(json(response)))
      .on("error", reject)
      .end(JSON.stringify(body));
  });
}

async function echo(way: Way, number: number, payload: string): Promise<void> {
  const player = players[number % players.length]!;
  if (way === "send") return player.send("echo", payload);
  const answer =
    way === "json"
      ? ((await post({ actor: type, id: player.id, handler: "echo", payload })) as { reply?: unknown })
      : { reply: (await player.request("echo", payload)) as unknown };
  if (answer.reply !== payload) throw new Error(`the echo is wrong: ${JSON.stringify(answer).slice(0, 200)}`);
}

expose({
  echo(way, inFlight, textLength, durationMs) {
    const text = "x".repeat(textLength);
    return closedLoop(inFlight, durationMs, (number) => echo(way, number, text));
  },
} satisfies BackendApi);
