const ofVersions = ["#f5b451", "#4fd6e8", "#b79bff", "#6ee7a0", "#ff8fa8"];

export const muted = "#8691a8";

/** The demo's versions are v1, v2 and so on. */
export function colourOf(version: string | undefined): string {
  return ofVersions[(Number(version?.slice(1)) - 1) % ofVersions.length] ?? muted;
}
