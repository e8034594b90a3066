import { HandoverError } from "../../common/error.ts";
import { type Feature, imagePart } from "./feature.ts";
import { runHook } from "./hooks.ts";
import type { LiveObject, ObjectWork, TurnSelf } from "./object.ts";
import { flag } from "./schema.ts";

/** How a self-timed Spot says when it may be frozen. It plugs in like a feature, and freeze.ts obeys it. */
export const safePoints: Feature = {
  self: {
    get relocation(): { remainingMs: number } | undefined {
      const { freeze } = this.live.queue;
      if (!freeze?.awaitsSafePoint) return undefined;
      return { remainingMs: Math.max(0, freeze.deadline - this.uplink.clock.now()) };
    },
    relocationReady(): { defer(): void } {
      return { defer: () => deferSafePoint(this) };
    },
  },
  parts: {
    safePoint: imagePart(
      flag,
      (object) => object.safePoint && true,
      (object) => (object.safePoint = "relocated"),
    ),
  },
};

function deferSafePoint(self: TurnSelf): void {
  const { live } = self;
  if (!live.blueprint.selfTimed) {
    throw new HandoverError(
      "InvalidDefinition",
      `the type "${self.type}" has safe points only if it is a SpotWide Spot with \`selfTimed: true\``,
    );
  }
  if (self.turn.work.name === "onRelocationReady") {
    throw new HandoverError("InvalidArgument", "a safe point in onRelocationReady would run that hook again, for ever");
  }
  live.safePoint ??= "continued";
}

/** The turn that tells a Spot how its safe point ended, if that is still due. */
export function safePointOutcome(root: LiveObject): ObjectWork | undefined {
  const outcome = root.safePoint;
  if (outcome === undefined) return undefined;
  root.safePoint = undefined;
  const name = "onRelocationReady";
  return { object: root, name, perform: (self) => runHook(self, name, outcome), repeatsAfterMove: true };
}
