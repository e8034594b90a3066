import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { isToken, tokenRule } from "../../common/api-token.ts";
import { HandoverError, messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";

export interface TokenSource {
  readonly token?: string;
  /** A file with a token on each line, or a folder whose files with names that begin with `token` are such files. */
  readonly tokenFile?: string;
}

const rereadMs = 1_000;

/** The tokens that open the API. It follows their files, so that one can be replaced while the gateway runs. */
export class Tokens {
  readonly #source: TokenSource;
  readonly #log: Log;
  /** The time that a look-up takes then says nothing about a token. */
  #digests = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #complaint = "";

  /** Throws InvalidArgument unless the source has tokens, all of them good. */
  static async open(source: TokenSource, log: Log): Promise<Tokens> {
    const tokens = new Tokens(source, log);
    const complaint = await tokens.#read();
    if (complaint !== "") throw new HandoverError("InvalidArgument", complaint);
    if (source.tokenFile !== undefined) tokens.#timer = setInterval(() => void tokens.#reread(), rereadMs).unref();
    return tokens;
  }

  private constructor(source: TokenSource, log: Log) {
    this.#source = source;
    this.#log = log;
  }

  /** Throws Unauthenticated unless the value of an Authorization header has one of the tokens. */
  check(authorization: string = ""): void {
    const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
    if (token === undefined)
      throw new HandoverError("Unauthenticated", "the token is missing: send the header `Authorization: Bearer TOKEN`");
    if (!this.#digests.has(digestOf(token)))
      throw new HandoverError("Unauthenticated", "the token is wrong: it is none of this fleet's tokens");
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async #reread(): Promise<void> {
    const complaint = await this.#read();
    if (complaint !== "" && complaint !== this.#complaint)
      this.#log.warn({ reason: complaint }, "check the API's tokens");
    this.#complaint = complaint;
  }

  /** Resolves with what is wrong, or with "". A file that is gone has no tokens, and any other fault changes nothing. */
  async #read(): Promise<string> {
    const { token = "", tokenFile } = this.#source;
    let texts: string[];
    try {
      texts = tokenFile === undefined ? [] : await textsAt(tokenFile);
    } catch (caught) {
      return `the API's token file cannot be read: ${(caught as NodeJS.ErrnoException).code ?? messageOf(caught)}`;
    }
    const lines = [token, ...texts.flatMap((text) => text.split("\n"))].map((line) => line.trim()).filter(Boolean);
    this.#digests = new Set(lines.filter(isToken).map(digestOf));
    if (!lines.every(isToken)) return `a token of the API is not ${tokenRule}`;
    if (lines.length > 0) return "";
    if (tokenFile !== undefined) return "the API's token file is missing or empty, or its folder has no file `token`";
    return "the API needs a token: set HANDOVER_TOKEN, or give --token-file";
  }
}

async function textsAt(path: string): Promise<string[]> {
  try {
    if (!(await stat(path)).isDirectory()) return [await readFile(path, "utf8")];
  } catch (caught) {
    if ((caught as NodeJS.ErrnoException).code === "ENOENT") return [];
    throw caught;
  }
  // A Secret may have other keys, whose values are no secret.
  const names = (await readdir(path)).filter((name) => name.startsWith("token"));
  return (await Promise.all(names.map((name) => textsAt(join(path, name))))).flat();
}

function digestOf(token: string): string {
  return createHash("sha256").update(token).digest("base64");
}
