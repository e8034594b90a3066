import { dirname, join } from "node:path";
import { type RunningApi, serveApi } from "../../gateway/api/server.ts";
import { devApiAddress, devTokenFile, ensureTokenFile } from "../token-file.ts";
import { problemLog, say } from "./say.ts";

/** Serves the HTTP API, and says how to call it. Without `listen`, it makes way for another `handover dev`. */
export async function serveDevApi(socket: string, listen: string | undefined): Promise<RunningApi> {
  const token = process.env["HANDOVER_TOKEN"];
  const tokenFile = token === undefined ? tokenFileBeside(socket) : undefined;
  const serveOn = (address: string): Promise<RunningApi> =>
    serveApi({ socket, listen: address, token, tokenFile, log: problemLog });
  const api = await (listen === undefined
    ? serveOn(devApiAddress).catch(() => serveOn("127.0.0.1:0"))
    : serveOn(listen));
  const url = `http://${api.address}`;
  const isUsual = api.address === devApiAddress && (tokenFile ?? devTokenFile()) === devTokenFile();
  const flags = isUsual
    ? ""
    : ` --url ${url}${tokenFile === undefined ? "" : ` --token-file ${JSON.stringify(tokenFile)}`}`;
  say(`the HTTP API is at ${url}, with the token in ${tokenFile ?? "HANDOVER_TOKEN"}`);
  say(`try it: handover call${flags} TYPE/ID HANDLER [JSON]`);
  return api;
}

/** A container's user may have no home to write to. */
function tokenFileBeside(socket: string): string {
  try {
    return ensureTokenFile(devTokenFile());
  } catch {
    return ensureTokenFile(join(dirname(socket), "dev-token"));
  }
}
