import { connect, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { parseAddress } from "../../common/address.ts";
import { listenOn } from "../../common/listen.ts";
import { problemLog } from "./say.ts";

/**
 * The one port of `--inspect`. Two versions of the app run side by side in a reload, so each has an inspector on a port
 * of its own, and this one leads to the version that serves. Node names the port that it was asked on in its answers.
 */
export class DebuggerPort {
  readonly #server = createServer((client) => this.#accept(client));
  readonly #clients = new Set<Socket>();
  #target: { readonly inspectorPort: number | undefined } | undefined;

  /** On loopback only, since whoever connects can run any code. Resolves with the address. */
  listen(port: number): Promise<string> {
    return listenOn(this.#server, parseAddress(`127.0.0.1:${port}`), problemLog);
  }

  /** A debugger of another app is disconnected, which lets that app go on, and has the debugger attach again. */
  leadTo(app: { readonly inspectorPort: number | undefined } | undefined): void {
    if (app === this.#target) return;
    this.#target = app;
    for (const client of this.#clients) client.destroy();
  }

  close(): void {
    this.leadTo(undefined);
    this.#server.close();
  }

  #accept(client: Socket): void {
    const port = this.#target?.inspectorPort;
    if (port === undefined) return void client.destroy();
    this.#clients.add(client.setNoDelay());
    client.on("close", () => this.#clients.delete(client));
    pipeline(client, connect({ host: "127.0.0.1", port, noDelay: true }), client, () => {});
  }
}
