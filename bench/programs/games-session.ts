import { type ClientSession, connect } from "../../sdk/client/node.ts";
import { given } from "../rig/worker.ts";
import type { games, Seat } from "./games.ts";

function fail(error: Error): void {
  console.error(error);
  process.exit(1);
}

/** Logs in at the program's gateway. Any later error of the session ends the process, and so fails the trial. */
export async function enter(credentials: Seat): Promise<ClientSession<typeof games>> {
  const session = await connect<typeof games>(given<{ url: string }>().url, { credentials });
  session.onError(fail);
  void session.closed.then(fail);
  return session;
}
