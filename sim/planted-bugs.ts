import { readFileSync } from "node:fs";
import { registerHooks, stripTypeScriptTypes } from "node:module";
import { fileURLToPath } from "node:url";
import type { simulate } from "./simulate.ts";

interface Bug {
  readonly file: string;
  readonly right: string;
  readonly wrong: string;
}

/**
 * Faults to put into the product, to show that the simulation finds them. Each name begins with the promise that it
 * breaks, or with `sdk` for a rule in the SDK's docs.
 */
export const bugs = {
  "1-lease-never-lapses": {
    file: "sidecar/fleet/lease.ts",
    right: "sentAtMs + this.safeMs",
    wrong: "sentAtMs + 100 * timings.leaseMs",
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
    file: "sdk/core/delivery.ts",
    right: "(forMove || !isPeriodic(object))",
    wrong: "!forMove && !isPeriodic(object)",
  },
  "2-shared-value-is-split": {
    file: "sdk/core/capture.ts",
    right: "noteShared(objects, images, inventory);",
    wrong: ";",
  },
  "2-next-generation-runs-a-repeat": {
    file: "sdk/core/object-table.ts",
    right: "inherit(object, loaded.legacy);",
    wrong: "",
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
  "3-catch-up-has-no-limit": {
    file: "sdk/features/timers/schedule.ts",
    right: 'rule === "catch-up" ? catchUpMax : 0',
    wrong: 'rule === "catch-up" ? Infinity : 0',
  },
  "4-move-replays-nothing": {
    file: "sdk/features/sessions/carrying.ts",
    right: "outlet.plugIn()",
    wrong: "outlet.plugIn({ forwarded: outlet.kept.backlog.sent - 1, handled: 0 })",
  },
  "4-gap-is-passed-on": {
    file: "gateway/stream.ts",
    right: "number === this.#forwarded + 1 &&",
    wrong: "",
  },
  "4-views-share-a-stale-change": {
    file: "sdk/sync/differ.ts",
    right: "if (shadow.pass === this.pass) return shadow;",
    wrong: "if (shadow.pass > 0) return shadow;",
  },
  "4-member-sees-another-hand": {
    file: "sdk/features/views/stage.ts",
    right: "memberView?.(state, feed.member)",
    wrong: "memberView?.(state, feedOf(outlets[0]!).member)",
  },
  "4-latest-pushes-fill-the-backlog": {
    file: "sdk/features/sessions/backlog.ts",
    right: "if (replaces === undefined) {",
    wrong: "if (true) {",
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
  "7-gate-lets-answers-pass": {
    file: "sdk/core/message.ts",
    right: "gate.hold(object.queue, answer);",
    wrong: "gate.follow(object.queue, answer);",
  },
  "7-recovery-resends-nothing": {
    file: "sdk/core/delivery.ts",
    right: 'cause === "crashed" && isPeriodic(object)',
    wrong: 'cause === "crashed"',
  },
  "7-repeat-is-run": {
    file: "sdk/core/delivery.ts",
    right: "if (sequence > 0 && sequence <= last) return false;",
    wrong: "",
  },
  "7-letters-are-not-delivered": {
    file: "sidecar/letters/postman.ts",
    right: "await this.deliver(call);",
    wrong: "",
  },
  "7-save-has-no-fence": {
    file: "sidecar/store/memory/memory-store.ts",
    right: `this.#admit(caller);
    return groups.map((group) => {
      const held = this.#held(caller.incarnation, group);`,
    wrong: `this.#enter();
    return groups.map((group) => {
      const held = group.map((each) => [this.#objects.get(each.key), each]).filter(([record]) => record);`,
  },
  "8-kick-waits-for-a-join": {
    file: "sdk/features/membership/wishes.ts",
    right: "if (!hasToLeave || !canPause) return;",
    wrong: "return;",
  },
  "8-join-retries-slowly": {
    file: "sdk/features/membership/wishes.ts",
    right: "{ first: 4, longest: 500 }",
    wrong: "{ first: 3_000, longest: 3_000 }",
  },
  "9-self-outlives-its-turn": {
    file: "sdk/core/object.ts",
    right: "if (this.#isValid) return this.object;",
    wrong: "return this.object;",
  },
  "9-late-code-keeps-the-state": {
    file: "sdk/core/scheduler.ts",
    right: "if (!object.gone) detachStates(object);",
    wrong: "",
  },
  "9-context-is-inherited": {
    file: "sdk/core/turn-context.ts",
    right: 'clean.runInAsyncScope(() => new AsyncResource("handover").runInAsyncScope(action))',
    wrong: "action()",
  },
  "9-nobody-is-blamed": {
    file: "sidecar/units/blame.ts",
    right: "isCertain || isRepeat || trace.exits",
    wrong: "false",
  },
  "9-on-connect-fails-open": {
    file: "sdk/features/sessions/admission.ts",
    right: "if (!outlet.isSession) return;",
    wrong: "return;",
  },
  "10-migration-gets-the-live-state": {
    file: "sdk/core/capture.ts",
    right: "migrate(blueprint.decodeState(encodeState(object, stateVersion), stateVersion))",
    wrong: "migrate(state)",
  },
  "10-unready-host-counts-as-ready": {
    file: "sidecar/guidance.ts",
    right: "!this.advice.appUnready ||",
    wrong: "true ||",
  },
  "10-release-is-not-checked": {
    file: "sidecar/releases/check.ts",
    right: "if (why !== undefined) found.set(reader.name, why);",
    wrong: "",
  },
  "10-trial-gets-every-unit": {
    file: "sidecar/releases/lender.ts",
    right: "sampleOf(candidates, quota)",
    wrong: "candidates",
  },
  "10-rejected-release-keeps-its-units": {
    file: "sidecar/upkeep.ts",
    right: "else void lender.giveBack();",
    wrong: "",
  },
  "10-new-field-stays-undefined": {
    file: "sdk/core/reshape.ts",
    right: "state = withField(state as Fields, path, valueAt(first, path, codec));",
    wrong: "",
  },
  "11-blocked-drain-is-called-done": {
    file: "sdk/host-handle.ts",
    right: 'outcome === Outcome.RELOCATED ? "Relocated" : "Blocked"',
    wrong: '"Relocated"',
  },
  "sdk-leave-is-hidden": {
    file: "sdk/features/membership/wishes.ts",
    right: 'isLeaving || mustLeave(actor, wishes) ? "" : actor.spot',
    wrong: "actor.spot",
  },
  "sdk-seat-is-not-kept": {
    file: "sdk/features/membership/seats.ts",
    right: "else if (!members.has(member)) taken++;",
    wrong: "",
  },
  "sdk-room-trusts-the-index": {
    file: "sdk/features/matchmaking/matches.ts",
    right: "if (field === undefined && (isFounder || !isHidden(spot))) return;",
    wrong: "if (!isFounder || field === undefined) return;",
  },
  "sdk-background-work-ends-twice": {
    file: "sdk/features/background/index.ts",
    right: "if (!clearTimer(self.object, `$${handler}`, key)) return undefined;",
    wrong: "",
  },
} satisfies Record<string, Bug>;

export type BugName = keyof typeof bugs;

const root = new URL("..", import.meta.url).href;

/** By path. Stripping the types again for each copy would take most of the time. */
const codes = new Map<string, string>();

function codeOf(path: string): string {
  if (!codes.has(path)) codes.set(path, stripTypeScriptTypes(readFileSync(path, "utf8")));
  return codes.get(path)!;
}

function planted(source: string, { file, right, wrong }: Bug): string {
  if (!source.includes(right)) throw new Error(`${file} no longer holds: ${right}`);
  return stripTypeScriptTypes(source.replace(right, () => wrong));
}

/** Whether a violation is of the rule that the bug is named after. */
export function isNamedAfter(name: BugName, violation: string | undefined): boolean {
  const [rule] = name.split("-");
  return violation?.startsWith(rule === "sdk" ? "the SDK's contract:" : `promise ${rule}:`) === true;
}

/** Loads a copy of the simulation and the product of its own, in which the bug's file is changed. */
export async function simulationWith(name: BugName): Promise<typeof simulate> {
  const { file } = bugs[name];
  const query = `?bug=${name}`;
  const hooks = registerHooks({
    resolve(specifier, context, next) {
      const resolved = next(specifier, context);
      const isOwn = resolved.url.startsWith(root) && resolved.url.endsWith(".ts");
      return isOwn ? { ...resolved, url: resolved.url + query } : resolved;
    },
    load(url, context, next) {
      if (!url.endsWith(query)) return next(url, context);
      const path = fileURLToPath(url);
      const source = url === root + file + query ? planted(readFileSync(path, "utf8"), bugs[name]) : codeOf(path);
      return { format: "module", source, shortCircuit: true };
    },
  });
  try {
    return (await import("./simulate.ts")).simulate;
  } finally {
    hooks.deregister();
  }
}
