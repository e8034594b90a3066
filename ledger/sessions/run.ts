// Plays the ledger of sessions against gateways, until SIGTERM or SIGINT. It prints JSON lines: "ready", "progress" each
// second, and "verdict". It exits with 0 only if nothing was lost and no session ended.
import { once } from "node:events";
import { Command } from "commander";
import { systemClock } from "../../common/clock.ts";
import { connect } from "../../sdk/client/node.ts";
import { defaultSessionWorkload as usual, SessionLoad, type SessionWorkload } from "./load.ts";

const command = new Command()
  .argument("<url...>", "the gateways; each client starts at a random one")
  .option("--rooms <count>", "how many rooms", Number, usual.rooms)
  .option("--players-per-room <count>", "how many clients start in each", Number, usual.playersPerRoom)
  .option("--tick-ms <ms>", "the time between a room's broadcasts", Number, usual.tickMs)
  .option("--think-ms <ms>", "the mean time between a client's calls", Number, usual.thinkMs)
  .option("--hop-chance <share>", "the chance that a call is followed by a join", Number, usual.hopChance)
  .parse();

const say = (event: string, fields: object): void => console.log(JSON.stringify({ event, ...fields }));
const stopped = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
const load = new SessionLoad({
  ...command.opts<SessionWorkload>(),
  connect(credentials) {
    const first = Math.floor(Math.random() * command.args.length);
    return connect([...command.args.slice(first), ...command.args.slice(0, first)], { credentials, connectMs: 60_000 });
  },
  clock: systemClock,
  random: Math.random,
});
const reporting = setInterval(() => say("progress", { at: Date.now(), ...load.progress }), 1_000);
await load.ready;
say("ready", { rooms: load.rooms });
await stopped;
const { violations, losses, ...verdict } = await load.stop();
clearInterval(reporting);
// Failed calls come last, so that a flood of them hides no other loss.
const sorted = losses.toSorted((a, b) => Number(a.kind === "failed") - Number(b.kind === "failed"));
say("verdict", { ...verdict, violations: violations.slice(0, 20), losses: sorted.slice(0, 20) });
process.exitCode = violations.length + losses.length + Object.keys(verdict.ended).length === 0 ? 0 : 1;
