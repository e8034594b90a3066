import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { Redis } from "ioredis";
import { type HostPort, formatAddress } from "../../../common/address.ts";
import { HandoverError, messageOf } from "../../../common/error.ts";
import { otherServer } from "./server-check.ts";
import type { Credentials } from "./url.ts";

export interface ServerAccess extends Credentials {
  readonly tls: ConnectionOptions | undefined;
  readonly database: number;
  /** What messages call the server. "Redis" unless given. */
  readonly title?: string;
}

const tickMs = 500;

export type Argument = string | number | Buffer;

/** Whether `Client.send` threw because the server is at its `maxmemory`. The command has then not run. */
export function isOutOfMemory(caught: unknown): boolean {
  return caught instanceof HandoverError && typeof caught.cause === "string" && caught.cause.startsWith("OOM ");
}

/** One connection that never reconnects, queues or repeats a command, any of which could make a write land twice or late. */
export class Client {
  readonly address: HostPort;
  readonly #redis: Redis;
  readonly #access: ServerAccess;
  /** ioredis rejects commands with "Connection is closed", and tells the cause only to a listener. */
  #fault: unknown;

  #unanswered = 0;
  readonly #watchdog: NodeJS.Timeout;

  /** The connection ends when the server owes an answer and has sent nothing for `patienceMs()`. */
  constructor(address: HostPort, access: ServerAccess, patienceMs: () => number) {
    const { username, password, tls, database } = access;
    this.address = address;
    this.#access = access;
    this.#redis = new Redis({
      ...address,
      username: password === undefined ? username : (username ?? "default"),
      password,
      db: database,
      tls: tls && { servername: isIP(address.host) === 0 ? address.host : undefined, ...tls },
      protocol: 2,
      lazyConnect: true,
      retryStrategy: null,
      autoResendUnfulfilledCommands: false,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      connectTimeout: 0,
      disconnectTimeout: 0,
    });
    this.#redis.on("error", (fault) => (this.#fault ??= fault));

    // Silence, unlike a command's duration, does not grow with its reply. Counting ticks leaves out our own stalls.
    let [bytesRead, silentMs] = [0, 0];
    this.#watchdog = setInterval(() => {
      const before = bytesRead;
      bytesRead = this.#redis.stream?.bytesRead ?? 0;
      silentMs = this.#unanswered > 0 && bytesRead === before ? silentMs + tickMs : 0;
      if (silentMs <= patienceMs()) return;
      this.#fault ??= `no answer for ${Math.floor(silentMs / 1_000)} s`;
      this.close();
    }, tickMs);
  }

  async connect(): Promise<void> {
    this.#unanswered++;
    await this.#redis.connect().catch((caught: unknown) => (this.#fault ??= caught));
    this.#unanswered--;
    // A refused SELECT leaves the connection open, on the wrong database.
    if (this.#fault !== undefined) throw this.#explain(this.#fault);
  }

  onEnd(listener: (cause: HandoverError) => void): void {
    this.#redis.once("end", () => listener(this.#explain(this.#fault ?? "the connection was closed")));
  }

  /** For a connection that has subscribed to a channel. */
  onMessage(listener: () => void): void {
    this.#redis.on("message", listener);
  }

  /** Text in the reply comes as `Buffer`. Throws InvalidArgument where settings have to change, else StoreUnavailable. */
  async send<Reply>(command: string, args: Argument[]): Promise<Reply> {
    this.#unanswered++;
    try {
      return (await this.#redis.callBuffer(command, args)) as Reply;
    } catch (caught) {
      throw this.#explain(this.#fault ?? caught);
    } finally {
      this.#unanswered--;
    }
  }

  close(): void {
    clearInterval(this.#watchdog);
    if (this.#redis.status !== "end") this.#redis.disconnect();
  }

  /** Keeps only the text, since ioredis hangs a command's arguments on its errors. */
  #explain(caught: unknown): HandoverError {
    const { password, tls, title = "Redis" } = this.#access;
    const where = `${title} at ${formatAddress(this.address)}`;
    // A name with several addresses fails with one error for each. An unknown command is quoted back with its arguments.
    const said = messageOf(caught instanceof AggregateError ? caught.errors[0] : caught).replace(/, with args .*/s, "");
    const misconfigured = (problem: string): HandoverError =>
      new HandoverError("InvalidArgument", `${where} ${problem}`);
    if (said.startsWith("NOAUTH")) return misconfigured("needs a password, and none was given");
    if (said.startsWith("WRONGPASS")) {
      const hint = password?.trim() === password ? "" : " (the password starts or ends with white space)";
      return misconfigured(`refused the user name or password${hint}`);
    }
    if (said.startsWith("UNFIT ")) return misconfigured(`cannot be used: ${said.slice("UNFIT ".length)}`);
    if (/Error compiling script|unexpected symbol near|not allowed from script/.test(said)) {
      return misconfigured(`cannot run handover's scripts (${said}): ${otherServer}`);
    }
    if (/^(NOPERM|FORMAT|WRONGTYPE|ERR (DB index|unknown command|This instance))|certificate/.test(said)) {
      return misconfigured(`cannot be used: ${said}`);
    }
    const unanswered = this.#redis.status !== "ready" && /ECONNRESET|ETIMEDOUT|closed|TLS|SSL|no answer/.test(said);
    const hint = unanswered ? ` (tried ${tls === undefined ? "without" : "with"} TLS)` : "";
    return new HandoverError("StoreUnavailable", `${where} is unavailable: ${said}${hint}`, { cause: said });
  }
}
