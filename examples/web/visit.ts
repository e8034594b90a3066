import { type ClientSession, connect, type Game, type SessionError } from "handover/client";
import { byId, setText } from "./dom.ts";

/** After these a new login is worth trying. */
const passing: readonly SessionError["code"][] = ["Unreachable", "SessionLost", "Replaced", "Destroyed"];
const lost =
  "You were away too long, or the server restarted. Any game that you had is over, and you are logged in again.";

/**
 * Keeps the visitor logged in, and calls `play` with each new session. The gateway is on the page's own port, and the
 * demo's `authenticate` takes the name of the game as the credentials.
 */
export async function visit<Of extends Game>(
  game: string,
  play: (session: ClientSession<Of>) => Promise<void> | void,
): Promise<void> {
  byId("notice").onclick = () => notify("");
  let hasPlayed = wasReloaded();
  for (;;) {
    let session: ClientSession<Of> | undefined;
    try {
      session = await connect<Of>(`ws://${location.host}`, { credentials: game, resumeAfterReload: true });
      showStatus("connected");
      notify(hasPlayed && !session.resumed ? lost : "");
      hasPlayed = true;
      session.onStatus((status) => showStatus(status === "connected" ? status : "reconnecting"));
      session.onError(({ message }) => notify(message));
      await play(session);
      throw await session.closed;
    } catch (caught) {
      const { code, message } = caught as SessionError;
      session?.close();
      showStatus(passing.includes(code) ? "reconnecting" : "closed");
      if (!passing.includes(code)) return notify(`You cannot play now: ${message}. Reload the page to try again.`);
    }
  }
}

/** Shows a line above the game, or none. */
export function notify(text: string): void {
  setText(byId("notice"), text);
}

/** The style sheet covers the game while it is not connected. */
function showStatus(status: "connected" | "reconnecting" | "closed"): void {
  document.body.dataset["status"] = status;
  setText(byId("connection"), status);
}

function wasReloaded(): boolean {
  return performance.getEntriesByType("navigation").some((entry) => "type" in entry && entry.type === "reload");
}
