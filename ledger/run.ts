// Puts a fleet under load until it is told to stop, and prints JSON lines: "ready", "progress" and last "verdict".
import { Command } from "commander";
import { wholeNumber } from "../cli/options.ts";
import { systemClock } from "../common/clock.ts";
import { parseDuration } from "../common/duration.ts";
import { toFailure } from "../common/error.ts";
import { connect } from "../sdk/index.ts";
import { startLoad } from "./load.ts";
import { cheapWorkload, defaultWorkload, type Workload } from "./workload.ts";

interface Flags extends Partial<Workload> {
  readonly socket?: string[];
  readonly prefix?: string;
  readonly duration?: string;
  readonly cheap?: boolean;
}

const counts = {
  actors: "Actors that join no room",
  rooms: "rooms, half SpotWide and half PerActor",
  playersPerRoom: "players in each room at the start",
  stateBytes: "the size of an Actor's state",
  roomStateBytes: "the size of a room's state",
  largeStateBytes: "adds one Actor of this size",
  tickMs: "the period of an Actor's timer, or 0 for none",
  inFlight: "concurrent callers",
  thinkMs: "a caller's mean wait between calls",
  timeoutMs: "the deadline of a call",
} as const satisfies Partial<Record<keyof Workload, string>>;

// A container's log splits longer lines, and nobody reads more.
const violationsShown = 50;

function readFlags(): Flags {
  const program = new Command("ledger/run.js")
    .description("Runs the ledger until SIGTERM, SIGINT or --duration. Exits 0 only on a clean verdict.")
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
    .option("--socket <path...>", "sidecars to call through (default: HANDOVER_SOCKET)")
    .option("--duration <time>", "stop this long after the objects are ready, such as 30s")
    .option("--prefix <text>", "begins every id (default: random)")
    .option("--crashes", "allow what a crash may cost")
    .option("--cheap", "plain requests only, and no timers");
  for (const [name, help] of Object.entries(counts)) {
    const flag = name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    program.option(
      `--${flag} <number>`,
      `${help} (default: ${defaultWorkload[name as keyof typeof counts]})`,
      wholeNumber,
    );
  }
  return program.parse().opts();
}

function print(event: string, fields: object = {}): Promise<unknown> {
  return new Promise((written) => process.stdout.write(`${JSON.stringify({ event, ...fields })}\n`, written));
}

async function run({ socket: sockets, duration, cheap, ...workload }: Flags): Promise<boolean> {
  const durationMs = duration === undefined ? undefined : parseDuration(duration);
  let stop!: () => void;
  const stopped = new Promise<void>((resolve) => (stop = resolve));
  process.once("SIGTERM", stop).once("SIGINT", stop);

  const fleets = await Promise.all((sockets ?? [undefined]).map((socket) => connect({ socket, waitMs: 10_000 })));
  const load = startLoad({ ...(cheap && cheapWorkload), ...workload, fleets, clock: systemClock, random: Math.random });
  await load.ready;
  await print("ready");
  if (durationMs !== undefined) setTimeout(stop, durationMs);
  const reporting = setInterval(() => void print("progress", load.progress()), 1_000);
  await stopped;
  clearInterval(reporting);

  const { violations, pauses, ...verdict } = await load.stop();
  const longest = Object.entries(pauses).sort(([, a], [, b]) => b - a);
  await print("verdict", {
    ...verdict,
    violationCount: violations.length,
    violations: violations.slice(0, violationsShown),
    pauses: Object.fromEntries(longest.slice(0, 10)),
  });
  return verdict.clean;
}

try {
  // Calls that never settled would keep a connection open.
  process.exit((await run(readFlags())) ? 0 : 1);
} catch (caught) {
  await print("error", toFailure(caught));
  process.exit(2);
}
