import { firstInLine } from "../common/standing.ts";
import { HostState } from "../proto/gen/handover/model/v1/model_pb.ts";
import { createToHost, ToHostFormat } from "../proto/gen/handover/session/v1/session_format.ts";
import type { LoginResult } from "../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode } from "../proto/handover/client/v1/client.ts";
import type { Uplink } from "../sdk/link/uplink.ts";
import { sendNotice } from "../sdk/link/notices.ts";
import { loginService } from "../sdk/link/token.ts";

/** What a login uses of its client's connection. */
export interface LoginClient {
  readonly peer: { readonly address: string; readonly headers: Readonly<Record<string, string>> };
  welcome(actors: { type: string; id: string; token: string }[]): void;
  close(code: CloseCode, message: string): void;
}

/** How long one listing of the hosts is used, so that a crowd of logins does not become a crowd of store calls. */
const listingMs = 500;

/** Takes each login to some host that has an `authenticate` hook. */
export class Logins {
  readonly #uplink: Uplink;
  readonly #pending = new Map<number, { readonly connection: LoginClient; host: string }>();
  #lastId = 0;
  #listing: Promise<string[]> | undefined;
  #listedAt = -Infinity;

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
  }

  /** Returns how to withdraw it. */
  begin(connection: LoginClient, frame: string): () => void {
    const id = (this.#lastId = (this.#lastId + 1) >>> 0);
    const pending = { connection, host: "" };
    this.#pending.set(id, pending);
    void this.#hosts().then((hosts) => {
      if (!this.#pending.has(id)) return;
      const host = hosts[Math.floor(this.#uplink.random() * hosts.length)];
      if (host === undefined) return connection.close("Unavailable", "no host with an `authenticate` hook is serving");
      pending.host = host;
      const notice = createToHost({ logins: [{ id, frame, ...connection.peer }] });
      sendNotice(this.#uplink, host, ToHostFormat, notice);
    });
    return () => this.#pending.delete(id);
  }

  settle({ id, bindings, code, message }: LoginResult): void {
    const connection = this.#pending.get(id)?.connection;
    this.#pending.delete(id);
    if (code !== "") return connection?.close(code as CloseCode, message);
    connection?.welcome(bindings.map(({ type, id, token }) => ({ type, id, token })));
  }

  hostEnded(incarnation: string): void {
    this.#listedAt = -Infinity;
    for (const { connection, host } of this.#pending.values()) {
      if (host === incarnation) connection.close("Unavailable", "the host that had the login has stopped");
    }
  }

  #hosts(): Promise<string[]> {
    const now = this.#uplink.clock.now();
    if (this.#listing === undefined || now - this.#listedAt >= listingMs) {
      this.#listedAt = now;
      this.#listing = this.#list(this.#listing);
    }
    return this.#listing;
  }

  async #list(previous: Promise<string[]> | undefined): Promise<string[]> {
    try {
      const listed = await this.#uplink.control.ask({ case: "listHosts", value: {} });
      const able = listed.hosts.flatMap(({ host }) => (host?.offering?.services.includes(loginService) ? [host] : []));
      const chosen = firstInLine(able, (host) => host).filter(({ barredTypes }) => barredTypes.length === 0);
      // A host that is being drained can still log clients in.
      const fallback = able.filter(({ state }) => state === HostState.RELOCATING);
      return (chosen.length > 0 ? chosen : fallback).map(({ incarnation }) => incarnation);
    } catch {
      // The store is away. The hosts most likely are not.
      return previous ?? [];
    }
  }
}
