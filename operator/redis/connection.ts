import { Redis } from "ioredis";
import { isIP } from "node:net";
import type { HostPort } from "../../common/address.ts";
import { messageOf } from "../../common/error.ts";

export interface Login {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly tls?: boolean;
  /** PEM, for a private authority. */
  readonly ca?: string | undefined;
}

/** Does `work` on a connection of its own. An error's message is the server's reply or the network's fault. */
export async function withRedis<Result>(
  { host, port }: HostPort,
  { username = "default", password, tls, ca }: Login,
  work: (redis: Redis) => Promise<Result>,
): Promise<Result> {
  const redis = new Redis({
    host,
    port,
    username,
    password,
    tls: tls ? { ca, servername: isIP(host) === 0 ? host : undefined } : undefined,
    lazyConnect: true,
    enableReadyCheck: false,
    connectTimeout: 1_500,
    commandTimeout: 1_500,
    retryStrategy: null,
  });
  let cause: unknown;
  redis.on("error", (error) => (cause ??= error));
  try {
    await redis.connect();
    return await work(redis);
  } catch (error) {
    // The cause lists the command's arguments, and so does the reply to an unknown command. They hold a password.
    throw new Error(messageOf(cause ?? error).replace(/, with args .*/s, ""));
  } finally {
    redis.disconnect();
  }
}
