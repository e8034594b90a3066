import { HandoverError } from "../common/error.ts";

/** Writes an origin as a browser does. Throws InvalidArgument for what is not one. */
export function cleanOrigin(text: string): string {
  const origin = text.trim();
  // A packaged app's page can have no host. Its web view then sends "null" or "file://".
  if (origin === "*" || origin === "null") return origin;
  const url = URL.parse(origin);
  if (url?.protocol === "file:") return "file://";
  if (url === null || url.host === "" || url.host.includes("*")) {
    throw new HandoverError("InvalidArgument", `${JSON.stringify(text)} is not an origin, such as https://example.com`);
  }
  return `${url.protocol}//${url.host.toLowerCase()}`;
}

/** Only browsers send an origin. The check keeps another site's page from logging in with a player's cookies. */
export function isAllowed(allowed: readonly string[], origin: string | undefined, host: string | undefined): boolean {
  if (origin === undefined || allowed.includes("*") || allowed.includes(origin.toLowerCase())) return true;
  return host !== undefined && URL.parse(origin)?.host === host.toLowerCase();
}
