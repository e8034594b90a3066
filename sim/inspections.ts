import { inspect } from "node:util";
import type { Wire } from "../common/wire.ts";
import type { SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import { plugIn, type StartingApp } from "../sdk/core/feature.ts";
import type { LiveObject } from "../sdk/core/object.ts";
import type { Insides } from "../sdk/features/inspection/insides.ts";
import { sessionsOf } from "../sdk/features/sessions/outlet.ts";
import { timersOf } from "../sdk/features/timers/timers.ts";
import type { Scene } from "./scene.ts";
import type { Pod } from "./world.ts";

// Somebody runs `handover inspect` on whatever is on a host, at any moment.

/** By the app's clock, which is its process. */
const apps = new WeakMap<object, StartingApp>();
plugIn({ install: (app) => (apps.set(app.services.uplink.clock, app), {}) });
/** The secrets that the objects of one run had when they were inspected. */
const secretsOf = new WeakMap<Scene, Set<string>>();

export function planInspections(scene: Scene, durationMs: number): void {
  const { dice, timeline } = scene;
  for (let count = dice.integer(0, 8); count > 0; count--)
    timeline.after(dice.between(0, durationMs), () => void inspectOne(scene, dice.pick(scene.hosts)));
}

async function inspectOne(scene: Scene, pod: Pod | undefined): Promise<void> {
  if (!pod?.sidecarProcess.isAlive || pod.sidecarProcess.backlog !== undefined) return;
  const { oracle, dice } = scene;
  const units = [...(pod.sidecar.serving?.parts.residents.units ?? [])];
  const key = dice.pick(units.flatMap((unit) => unit.objects()))?.key;
  if (key === undefined) return;
  // The store may be away, or the object gone.
  const answer = await pod.sidecar.admin.inspect({ key, focus: { limit: dice.pick([0, 2]) } }).catch(() => {});
  if (!answer?.phase) return;
  const text = Buffer.from(answer.insides).toString();
  if (text === "") {
    const isExplained = /has not answered|arriving on its host/.test(answer.whyNoInsides);
    return oracle.expect(11, `that "${answer.whyNoInsides}" is a reason not to show ${key}`, isExplained, true);
  }
  const { turn, sessions } = JSON.parse(text) as Insides;
  oracle.count("inspections");
  if (turn !== undefined) oracle.count("inspections in mid-turn");
  if (sessions.length > 0) oracle.count("inspections of sessions");
  for (const secret of secretsOf.get(scene) ?? [])
    if (text.includes(secret)) oracle.fail("sdk", `an inspection of ${key} shows a session's secret`);
}

/** Hands an app each Inspect frame by itself, and checks that the object's whole unit is the same afterwards. */
export function checkingInspections(scene: Scene, process: object, app: Wire<SidecarBatch>): Wire<SidecarBatch> {
  const secrets = secretsOf.get(scene) ?? new Set<string>();
  secretsOf.set(scene, secrets);
  return {
    close: (reason) => app.close(reason),
    send(batch) {
      if (!batch.frames.some(({ body }) => body.case === "inspect")) return app.send(batch);
      for (const frame of batch.frames) {
        const { body } = frame;
        const object = body.case === "inspect" ? apps.get(process)?.objectIn(body.value.slot) : undefined;
        const unit = object?.queue.objects ?? [];
        for (const each of unit) for (const secret of sessionsOf.get(each)?.outlets.keys() ?? []) secrets.add(secret);
        const before = unit.map(fingerprint).join();
        app.send({ ...batch, frames: [frame] });
        if (unit.map(fingerprint).join() !== before) scene.oracle.fail("sdk", `an inspection changed ${object?.key}`);
      }
    },
  };
}

function fingerprint(object: LiveObject): string {
  const { queue, state, services } = object;
  // `durability` is a cache, which any reader may fill.
  const plainFields = (of: object): unknown[] =>
    Object.entries(of).filter(([name, value]) => Object(value) !== value && name !== "durability");
  const holders = [object, queue, services.vitals];
  const alarms = [queue.idleAlarm, queue.checkpointAlarm, ...(timersOf.get(object)?.values() ?? [])];
  const streams = Array.from(sessionsOf.get(object)?.outlets.values() ?? [], ({ kept }) => kept);
  const all = [state, streams, [...holders, ...alarms].map((each) => plainFields(each ?? {}))];
  return inspect(all, { depth: null, maxArrayLength: null });
}
