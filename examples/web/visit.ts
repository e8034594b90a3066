import { type ClientSession, connect, type Game } from "handover/client";
import { byId, setText } from "./dom.ts";

/** The gateway is on the page's own port. The demo's `authenticate` takes the name of the game as the credentials. */
export async function logIn<Of extends Game>(game: string): Promise<ClientSession<Of>> {
  const session = await connect<Of>(`ws://${location.host}`, { credentials: game });
  addEventListener("pagehide", () => session.close());
  return session;
}

/** Logs in, and keeps the page's connection badge true. */
export async function visit<Of extends Game>(game: string): Promise<ClientSession<Of>> {
  const badge = byId("connection");
  const show = (status: string, text: string = status): void => {
    badge.dataset["status"] = status;
    setText(badge, text);
  };
  const showEnd = ({ message }: Error): void => show("closed", `${message}: reload the page`);
  const session = await logIn<Of>(game).catch((error: Error) => {
    showEnd(error);
    throw error;
  });
  show(session.status);
  session.onStatus(show);
  void session.closed.then(showEnd);
  return session;
}

/** Calls `rename` now, and whenever the visitor types another name. */
export function followName(rename: (name: string) => void): void {
  const input = byId<HTMLInputElement>("name");
  const fallback = `Guest ${Math.floor(10 + Math.random() * 90)}`;
  const send = (): void => rename(input.value.trim() || fallback);
  input.placeholder = fallback;
  input.addEventListener("input", send);
  send();
}
