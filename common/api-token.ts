import { HandoverError } from "./error.ts";

export const tokenRule = "16 to 1,024 printable ASCII characters with no space";

export function isToken(text: string): boolean {
  return /^[!-~]{16,1024}$/.test(text);
}

/** A caller's token, without the newline that a file ends in. No error quotes it. */
export function cleanToken(given: unknown): string {
  const token = typeof given === "string" ? given.trim() : "";
  if (isToken(token)) return token;
  const why = token === "" ? "no token is given: set HANDOVER_TOKEN" : `the token is wrong: a token is ${tokenRule}`;
  throw new HandoverError("Unauthenticated", why);
}
