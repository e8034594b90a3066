import { sleep, systemClock } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import { type Log, silentLog } from "../common/log.ts";
import { ledgerTypes, type Load, startLoad } from "../ledger/index.ts";
import { Outcome } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { Screen } from "./demo/screen.ts";
import * as text from "./demo/text.ts";
import { LocalFleet, type LocalHost } from "./local-fleet.ts";

const replicas = ["a", "b", "c"];
const workload = { actors: 1_500, inFlight: 64, thinkMs: 15, crashes: true };
/** The pause between the demo's steps, so that a person can follow them. */
const beatMs = 700;
const frameMs = 100;
const recoveryMs = 60_000;

/**
 * Rolls a fleet from v1 to v2 under the ledger's load, and then kills a host. Resolves with the exit code, which is 0
 * for a clean verdict.
 */
export async function runDemo(): Promise<number> {
  // By default the signal would skip the "exit" listeners, which remove the sockets' folder.
  process.once("SIGINT", () => process.exit(130));
  const demo = new Demo();
  try {
    return (await demo.run()) ? 0 : 1;
  } finally {
    await demo.close();
  }
}

class Demo {
  readonly #screen = new Screen(process.stdout, text.panelSize);
  readonly #log: Log = { ...silentLog, error: (fields, message) => this.#say(`${message} ${JSON.stringify(fields)}`) };
  readonly #fleet = new LocalFleet(this.#log);
  readonly #hosts: LocalHost[] = [];
  #killed: LocalHost | undefined;
  readonly #startedAt = systemClock.now();
  #frames: NodeJS.Timeout | undefined;

  async run(): Promise<boolean> {
    this.#screen.print(
      ...text.heading(
        `A rolling update of ${text.count(workload.actors)} live Actors, from v1 to v2, and then a crash`,
        "Each has 1 KiB of state and a timer, takes numbered calls and calls its neighbour.",
        "The hosts run in this process, with TCP between them and an in-memory store.",
      ),
    );
    const old: LocalHost[] = [];
    for (const replica of replicas) old.push(await this.#start("v1", replica));
    const fleets = [await this.#fleet.caller("load")];
    const load = startLoad({ ...workload, fleets, clock: systemClock, random: Math.random });
    this.#watch(load);
    await load.ready;
    this.#say(`${workload.inFlight} callers are at work`);

    for (const [i, replica] of replicas.entries()) {
      await sleep(systemClock, 2 * beatMs);
      await this.#start("v2", replica);
      await sleep(systemClock, beatMs);
      await this.#replace(old[i]!);
    }
    await sleep(systemClock, 2 * beatMs);
    const failedInRoll = load.progress().failed;
    this.#say(`the roll is over, and ${text.count(failedInRoll)} calls have failed`);

    await sleep(systemClock, beatMs);
    await this.#kill(this.#hosts[replicas.length]!);
    await sleep(systemClock, 3 * beatMs);

    this.#stopWatching();
    this.#say("checking every Actor's books");
    const verdict = await load.stop();
    this.#screen.print(...text.summary(verdict));
    // The ledger lets a call fail where hosts crash, and a roll has no such excuse.
    return verdict.clean && failedInRoll === 0;
  }

  async close(): Promise<void> {
    this.#stopWatching();
    await this.#fleet.close();
  }

  async #start(version: string, replica: string): Promise<LocalHost> {
    const name = `${version}-${replica}`;
    const host = await this.#fleet.host(name, version, ledgerTypes(name));
    this.#hosts.push(host);
    this.#say(`${text.hostName(name, version)} is serving`);
    return host;
  }

  async #replace({ app, sidecar }: LocalHost): Promise<void> {
    const result = await sidecar.admin.relocate({ targetVersion: "v2", timeoutMs: 10_000 });
    if (result.outcome !== Outcome.RELOCATED) {
      throw new HandoverError("RelocationFailed", `${app.hostId} is blocked by ${result.reason}: ${result.detail}`);
    }
    const name = text.hostName(app.hostId, app.appVersion);
    this.#say(`${name} ${text.drained(result)}`);
    await app.shutdown();
    await sidecar.close();
    this.#say(`${name} has stopped`);
  }

  async #kill(host: LocalHost): Promise<void> {
    const { app, sidecar } = host;
    const { actors } = sidecar.admin.status();
    const killedAt = systemClock.now();
    this.#killed = host;
    this.#say(`${text.hostName(app.hostId, app.appVersion)} ${text.killed(actors)}`);
    await this.#fleet.kill(host);
    const running = (): number => this.#hosts.reduce((sum, each) => sum + each.sidecar.admin.status().actors, 0);
    while (running() < workload.actors) {
      if (systemClock.now() - killedAt > recoveryMs)
        throw new HandoverError("DeadlineExceeded", `only ${running()} Actors are running after the crash`);
      await sleep(systemClock, 10);
    }
    this.#say(text.recovered(systemClock.now() - killedAt));
  }

  #watch(load: Load): void {
    const lastSecond = [{ atMs: systemClock.now(), completed: 0 }];
    this.#frames = setInterval(() => {
      const { completed, failed } = load.progress();
      const atMs = systemClock.now();
      const since = lastSecond.length < 1_000 / frameMs ? lastSecond[0]! : lastSecond.shift()!;
      lastSecond.push({ atMs, completed });
      const perSecond = (1_000 * (completed - since.completed)) / (atMs - since.atMs);
      const rows = this.#hosts.map(({ app, sidecar }) => {
        const state = app === this.#killed?.app ? "Killed" : app.state;
        return { name: app.hostId, version: app.appVersion, state, objects: sidecar.admin.status().actors };
      });
      this.#screen.show(text.panel(rows, workload.actors, { perSecond, completed, failed }));
    }, frameMs);
  }

  #stopWatching(): void {
    clearInterval(this.#frames);
    this.#screen.show([]);
  }

  #say(what: string): void {
    this.#screen.print(text.event(systemClock.now() - this.#startedAt, what));
  }
}
