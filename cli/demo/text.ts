import { styleText } from "node:util";
import type { Verdict } from "../../ledger/index.ts";
import type { RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";

export interface DemoHostRow {
  readonly name: string;
  readonly version: string;
  readonly state: string;
  readonly objects: number;
}

export interface DemoTraffic {
  readonly perSecond: number;
  readonly completed: number;
  readonly failed: number;
}

export const panelSize = { columns: 66, rows: 10 };

const barWidth = 36;
const violationsShown = 10;
const cutOff = ": the crash came before their answers";

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function heading(title: string, ...notes: string[]): string[] {
  return ["", styleText("bold", title), ...notes.map((note) => styleText("dim", note)), ""];
}

export function event(elapsedMs: number, text: string): string {
  return `${styleText("dim", `${(elapsedMs / 1000).toFixed(1).padStart(6)} s`)}  ${text}`;
}

export function hostName(name: string, version: string): string {
  return inColourOf(version, name);
}

export function drained({ moved, elapsedMs, pauseP50Ms, pauseMaxMs }: RelocateResponse): string {
  return `moved ${count(moved)} units in ${ms(elapsedMs)} (frozen: median ${ms(pauseP50Ms)}, longest ${ms(pauseMaxMs)})`;
}

export function killed(actors: number): string {
  return `is ${emphatic("red", "killed")} with ${count(actors)} Actors on it, and saves nothing first`;
}

export function recovered(elapsedMs: number): string {
  return `all of them run on other hosts, ${ms(elapsedMs)} later`;
}

export function panel(
  hosts: readonly DemoHostRow[],
  total: number,
  { perSecond, completed, failed }: DemoTraffic,
): string[] {
  const rows = hosts.map(({ name, version, state, objects }) => {
    // No host is expected to hold much more than half of the objects.
    const filled = Math.min(barWidth, Math.ceil((1.6 * barWidth * objects) / total));
    const bar = inColourOf(version, "█".repeat(filled)) + styleText("dim", "·".repeat(barWidth - filled));
    return `  ${hostName(name, version)}  ${state.padEnd(10)}  ${bar} ${count(objects).padStart(6)}`;
  });
  return ["", ...rows, "", `  ${count(perSecond)} calls a second, ${count(completed)} done, ${count(failed)} failed`];
}

export function summary(verdict: Verdict): string[] {
  const { clean, violations, pauseMs } = verdict;
  const row = (label: string, value: string): string => `  ${styleText("dim", label.padEnd(16))}${value}`;
  const homes = Object.entries(verdict.hosts).sort(([a], [b]) => a.localeCompare(b));
  const outcome = clean
    ? [
        `${emphatic("green", "Ledger clean.")} Every message ran once and in its sender's order, nothing that`,
        "was answered was lost, no tick repeated, and no epoch was served by two hosts.",
      ]
    : [
        emphatic("red", `Ledger broken: ${count(violations.length)} violations.`),
        ...violations.slice(0, violationsShown).map(({ kind, object, detail }) => `  ${kind}: ${object}: ${detail}`),
      ];
  return [
    "",
    row("calls", `${count(verdict.completed)} done, ${count(verdict.failed)} failed`),
    ...Object.entries(verdict.failures).map(([code, calls]) =>
      row("", styleText("dim", `${count(calls)} as ${code}${code === "OutcomeUnknown" ? cutOff : ""}`)),
    ),
    row("recovered", `${count(verdict.recoveries)} Actors`),
    row("between Actors", `${count(verdict.peerMessages)} messages`),
    row("timer ticks", count(verdict.ticks)),
    row("Actors now on", homes.map(([name, objects]) => `${name}: ${count(objects)}`).join(", ")),
    row("longest pause", `median ${ms(pauseMs.p50)}, p99 ${ms(pauseMs.p99)}, worst ${ms(pauseMs.max)}`),
    row("", styleText("dim", "each Actor's slowest call, with all hosts sharing one core")),
    "",
    ...outcome,
    "",
  ];
}

function ms(value: number): string {
  return `${count(value)} ms`;
}

function inColourOf(version: string, text: string): string {
  return styleText(version === "v1" ? "yellow" : "cyan", text);
}

/** Given a list of styles, Node 20 colours even output that is piped. */
function emphatic(colour: "green" | "red", text: string): string {
  return styleText("bold", styleText(colour, text));
}
