import { ifUndone } from "../../core/checkpoints.ts";
import { addChore, logThrown } from "../../core/hooks.ts";
import type { TurnSelf } from "../../core/object.ts";
import { isPromise } from "../../core/turn.ts";
import { Refusal } from "../../refuse.ts";
import type { Outlet } from "./outlet.ts";
import { close, endSession } from "./streams.ts";

const messageChars = 1_024;

/** Runs a hook that lets a client in. Unless the hook comes to its end, the session does, and none of its calls runs. */
export function admitClient(
  self: TurnSelf,
  outlet: Outlet,
  name: "onConnect" | "onReconnect",
  data?: unknown,
): unknown {
  const { object: actor } = self;
  const hook = actor.blueprint.hooks[name];
  if (hook === undefined) return undefined;
  const admit = (): void => void (outlet.kept.isUnadmitted = undefined);
  const failed = (caught: unknown): void => {
    if (caught instanceof Refusal) return turnAway(outlet, caught.message.slice(0, messageChars));
    logThrown(actor, name, caught);
    turnAway(outlet);
  };
  outlet.kept.isUnadmitted = true;
  ifUndone(actor, () => turnAway(outlet));
  try {
    const result = hook(self, data);
    return isPromise(result) ? Promise.resolve(result).then(admit, failed) : admit();
  } catch (caught) {
    return failed(caught);
  }
}

/** Without a reason, the hook did not refuse the client but failed. */
export function turnAway(outlet: Outlet, reason?: string): void {
  outlet.kept.isUnadmitted = undefined;
  if (!outlet.isSession) return;
  if (reason === undefined) close(outlet, "LoginFailed", "the server could not complete the login");
  else close(outlet, "LoginRefused", reason);
  addChore(outlet.object, "onSessionEnd", (next) => endSession(next, "kicked"));
}
