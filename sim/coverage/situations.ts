import { gameKinds } from "../games/index.ts";

/** What the games and their shared parts count. Calling a member does not show that its values and outcomes were met. */
export const situations: readonly string[] = [
  ...new Set(Object.values(gameKinds).flatMap(({ reaches }) => reaches)),
  ...["left", "kicked", "destroyed", "lost"].map((reason) => `onLeave ${reason}`),
  ...["Relocated", "TargetUnavailable", "DeadlineExceeded", "RelocationDisabled"].map(
    (end) => `drains ended as ${end}`,
  ),
  "joins failed as RelocationDisabled",
  "turns during a leave",
  "restored by an adapter",
  "migrated to version 1",
  "migrated to version 2",
  "warnings of a long turn",
  "drains that moved units",
  "shutdowns that parked units",
  "inspections in mid-turn",
  "inspections of sessions",
  "recoveries",
  "death marks",
  "hung apps given up",
  "eras",
  "parks",
  "swaps",
];
