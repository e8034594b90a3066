import { existsSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { inspect } from "node:util";
import { HandoverError } from "../common/error.ts";
import { idOfKey, typeOfKey } from "../common/key.ts";
import { silentLog } from "../common/log.ts";
import { readJson, replyAsJson } from "../gateway/api/json-body.ts";
import { connect } from "../sdk/index.ts";
import { printable } from "./printable.ts";
import { devApiAddress, devTokenFile, readTokenFile } from "./token-file.ts";

export interface CallFlags {
  readonly url?: string;
  readonly tokenFile?: string;
  readonly spot?: boolean;
  readonly send?: boolean;
  readonly generation?: number;
  /** In milliseconds. */
  readonly timeout: number;
}

export async function runCall(key: string, handler: string, json: string | undefined, flags: CallFlags): Promise<void> {
  if (!key.includes("/")) throw new HandoverError("InvalidArgument", "name the object as TYPE/ID, such as player/42");
  const bytes = json === "-" ? await buffer(process.stdin) : json === undefined ? undefined : Buffer.from(json);
  const payload = bytes && readJson(bytes, "the payload");
  const { url = `http://${devApiAddress}`, generation } = flags;
  const [type, id] = [typeOfKey(key), idOfKey(key)];
  const fleet = await connect({ url, token: tokenOf(flags), log: silentLog });
  try {
    const ref = flags.spot ? fleet.spot(type, id, { generation }) : fleet.actor(type, id, { generation });
    const reply: unknown = await ref[flags.send ? "send" : "request"](handler, payload, { timeoutMs: flags.timeout });
    if (reply !== undefined) console.log(textOf(reply));
  } catch (caught) {
    if (!(caught instanceof HandoverError) || !caught.mayHaveRun) throw caught;
    throw new HandoverError(caught.code, `${caught.message} (the call may have run)`);
  } finally {
    await fleet.close();
  }
}

/** The token of `handover dev` is never sent to an address that somebody has typed. */
function tokenOf({ url, tokenFile }: CallFlags): string | undefined {
  if (tokenFile !== undefined) return readTokenFile(tokenFile);
  const token = process.env["HANDOVER_TOKEN"];
  if (token !== undefined || url !== undefined) return token;
  if (existsSync(devTokenFile())) return readTokenFile(devTokenFile());
  throw new HandoverError("InvalidArgument", "give --url and a token, or start `handover dev`");
}

/** A reply that JSON cannot carry is shown as Node shows it. */
function textOf(reply: unknown): string {
  try {
    return printable(replyAsJson(reply));
  } catch (caught) {
    if (!(caught instanceof HandoverError) || caught.code !== "NotSerializable") throw caught;
    const whole = { depth: null, maxArrayLength: null, maxStringLength: null };
    return inspect(reply, whole).split("\n").map(printable).join("\n");
  }
}
