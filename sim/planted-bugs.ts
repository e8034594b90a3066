import { registerHooks } from "node:module";

interface Bug {
  readonly file: string;
  readonly right: string;
  readonly wrong: string;
}

/** Faults to put into the product, to show that the simulation finds them. Each name begins with the promise that it breaks. */
export const bugs = {
  "1-lease-never-lapses": {
    file: "sidecar/fleet/lease.ts",
    right: "sentAtMs + leaseMs - marginMs",
    wrong: "sentAtMs + 100 * leaseMs",
  },
  "1-source-thaws-without-fence": {
    file: "sidecar/move/wave.ts",
    right: 'return fence(units, "silent");',
    wrong: 'return { wave: done, effects: [{ kind: "stay", units, failure: unreachable }] };',
  },
  "2-refused-sender-is-heard-again": {
    file: "sidecar/units/mailroom.ts",
    right: "link.refusing.add(key);",
    wrong: "",
  },
  "2-acknowledgement-outruns-refusal": {
    file: "sidecar/mesh/link.ts",
    right: "this.written === this.acknowledged + unacknowledged.length",
    wrong: "this.written === last",
  },
  "2-outbox-stays-behind": {
    file: "sidecar/routing/outbox.ts",
    right: 'stage !== "held" || (call.wantsReply && lanes?.has(lane) !== true)',
    wrong: "true",
  },
  "3-timer-starts-over": {
    file: "sdk/features/timers/timers.ts",
    right: "dueAt: this.upcoming(now),",
    wrong: "dueAt: now + this.upcoming(now) - this.#setAt,",
  },
  "3-tick-index-is-lost": {
    file: "sdk/features/timers/timers.ts",
    right: "index: this.#index,",
    wrong: "index: 0,",
  },
  "4-move-replays-nothing": {
    file: "sdk/features/sessions/carrying.ts",
    right: "outlet.plugIn(outlet.kept.backlog.acknowledged)",
    wrong: "outlet.plugIn(outlet.kept.backlog.sent - 1)",
  },
  "4-gap-is-passed-on": {
    file: "gateway/stream.ts",
    right: "number === this.#forwarded + 1 &&",
    wrong: "",
  },
  "5-failed-move-drops-the-unit": {
    file: "sidecar/move/departure.ts",
    right: "this.outboxes.get(index)?.unpack();",
    wrong: 'if (isFrozen(unit.life)) this.needs.lives.abandon(unit, "planted");',
  },
  "6-parking-saves-no-state": {
    file: "sidecar/units/parking.ts",
    right: "snapshot: unit.life.stop?.images?.get(slot)",
    wrong: 'snapshot: token.purpose === "closing" ? undefined : unit.life.stop?.images?.get(slot)',
  },
  "6-room-is-never-parked": {
    file: "sidecar/lifecycle/closing.ts",
    right: "parker.park(token",
    wrong: "if (!unit.members?.size) parker.park(token",
  },
  "7-recovery-is-silent": {
    file: "sidecar/units/activation.ts",
    right: "crashed: Cause.CRASHED",
    wrong: "crashed: Cause.PARKED",
  },
  "7-unknown-call-is-repeated": {
    file: "sidecar/mesh/links.ts",
    right: "saidFarewell ? link.acknowledged : link.everWritten",
    wrong: "link.acknowledged",
  },
} satisfies Record<string, Bug>;

/** Changes the file as Node loads it, so this has to come before any import of the product. */
export function plant(name: keyof typeof bugs): void {
  const { file, right, wrong } = bugs[name];
  registerHooks({
    load(url, context, next) {
      const loaded = next(url, context);
      if (!url.endsWith(`/${file}`)) return loaded;
      const source = typeof loaded.source === "string" ? loaded.source : new TextDecoder().decode(loaded.source);
      if (!source.includes(right)) throw new Error(`${file} no longer holds: ${right}`);
      return { ...loaded, source: source.replace(right, wrong) };
    },
  });
}
