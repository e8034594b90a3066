import { type Failure, failure } from "../../common/error.ts";
import type { Capture, Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";

// A unit's life, as a function from state and event to state and effects. `Lives` performs the effects, and
// docs/units.md has the diagram.

export type Phase =
  /** The app is restoring the unit, or the store has yet to give it to this host. */
  | "loading"
  | "running"
  /** The app has been asked to freeze the unit, which takes turns until the app answers. */
  | "stopping"
  /** The holder gave the unit back while it was stopping. The app's answer is still due. */
  | "withdrawing"
  /** Frozen, and waiting for its calls to be accepted or refused and for its changes to end. */
  | "settling"
  /** Frozen, and the holder has been told so. */
  | "stopped"
  /** Frozen, and its record in the store may be changing right now. */
  | "committing"
  | "gone";

/** A "leave" takes one Actor out of its Spot or into another. The other purposes take the unit as a whole. */
export type Purpose = "move" | "leave" | "parking" | "closing";

/** All that the step function knows of a token, besides its identity. */
export interface Purposeful {
  readonly purpose: Purpose;
}

export interface StopRequest {
  readonly capture: Capture;
  readonly readers?: TypeInfo[];
  readonly remainingMs?: () => number;
  /** The stop waits for a safe point, and a leave may interrupt it. */
  readonly yieldsToLeaves?: boolean;
}

export interface Stop {
  readonly request: StopRequest;
  /** When the unit was asked to stop or, if it chooses its own moment, when it stopped. */
  readonly pausedAtMs: number;
  /** By slot. Set once the unit is frozen. */
  readonly images?: ReadonlyMap<number, Image>;
}

export interface Life<Token> {
  readonly phase: Phase;
  /** The one token that can stop the unit, commit it or give it back. */
  readonly holder: Token | undefined;
  /** The holder's stop, from "stopping" to "committing". */
  readonly stop: Stop | undefined;
  /** A leave that has interrupted the holder's stop, and gets the unit when the app has made way. */
  readonly successor: Token | undefined;
  /** The stop that made way for the present holder. Its token is undefined once it has been given back. */
  readonly suspended: { readonly token: Token | undefined; readonly stop: Stop } | undefined;
  /** Joins into the unit and destructions within it that are under way. It cannot go as a whole until they end. */
  readonly changes: number;
  /** A closing host has given up on the calls that the unit has in flight. */
  readonly isHurried: boolean;
}

export type LifeEvent<Token> =
  | { readonly kind: "open" | "change-began" | "change-ended" | "hurry" | "gone" }
  | { readonly kind: "take" | "interrupt" | "commit"; readonly token: Token }
  /** The holder hands the unit on, and its own token goes stale. */
  | { readonly kind: "pass"; readonly token: Token; readonly to: Token }
  | { readonly kind: "stop"; readonly token: Token; readonly request: StopRequest; readonly nowMs: number }
  /** `isPinned`: the unit can no longer move, so a suspended stop is not taken up again. */
  | { readonly kind: "release"; readonly token: Token; readonly isPinned: boolean }
  | Frozen
  | { readonly kind: "freeze-failed"; readonly failure: Failure }
  /** What is to leave has no call in flight, or the wait for that has run out. */
  | { readonly kind: "quiet" | "timed-out" };

interface Frozen {
  readonly kind: "frozen";
  readonly images: ReadonlyMap<number, Image>;
  readonly isQuiet: boolean;
  /** Set for a unit that chose its own moment. */
  readonly pausedAtMs?: number;
  /** Why these images cannot be used. */
  readonly failure?: Failure;
}

export type LifeEffect<Token> =
  /** Starts the unit in the app, or thaws it after the stop of `token`. */
  | { readonly kind: "open"; readonly token?: Token }
  | { readonly kind: "freeze"; readonly token: Token; readonly request: StopRequest }
  | { readonly kind: "make-way" | "unfreeze" | "await-answers" }
  /** Answers the token's "stop" or "interrupt". */
  | { readonly kind: "tell"; readonly token: Token; readonly failure?: Failure };

export interface LifeStep<Token> {
  readonly life: Life<Token>;
  readonly effects: readonly LifeEffect<Token>[];
}

export const loading: Life<never> = {
  phase: "loading",
  holder: undefined,
  stop: undefined,
  successor: undefined,
  suspended: undefined,
  changes: 0,
  isHurried: false,
};
/** Nearly every unit is in this state nearly always, so they share one object. */
const free: Life<never> = { ...loading, phase: "running" };

const busy = failure("Busy", "the unit is in the middle of another move");
const unanswered = failure("Busy", "a host has not answered what the unit sent to it");
const aborted = failure("Aborted", "the wait for a safe point has ended");
const missing = failure("NotFound", "the unit is no longer here");

export function takesTurns({ phase }: Life<unknown>): boolean {
  return phase === "running" || phase === "stopping" || phase === "withdrawing";
}

export function isFrozen({ phase }: Life<unknown>): boolean {
  return phase === "settling" || phase === "stopped" || phase === "committing";
}

/** Nothing stands in the way of moving or parking the unit as a whole. */
export function isFree({ phase, holder, changes }: Life<unknown>): boolean {
  return phase === "running" && holder === undefined && changes === 0;
}

/** A leave holds the unit or is about to. The rest of the unit stays on this host, so others may still join it. */
export function isLosingMember({ holder, successor }: Life<Purposeful>): boolean {
  return holder?.purpose === "leave" || successor !== undefined;
}

/** An event that does not apply, such as one with a stale token, returns the same `life` and no effects. */
export function stepLife<Token extends Purposeful>(life: Life<Token>, event: LifeEvent<Token>): LifeStep<Token> {
  const step = life.phase === "gone" ? undefined : stepLiving(life, event);
  if (step === undefined) return { life, effects: [] };
  return isFree(step.life) && !step.life.isHurried ? { life: free, effects: step.effects } : step;
}

function stepLiving<Token extends Purposeful>(life: Life<Token>, event: LifeEvent<Token>): LifeStep<Token> | undefined {
  const { phase, holder, successor, suspended } = life;
  switch (event.kind) {
    case "open":
      return phase === "loading" ? next(life, { phase: "running" }, { kind: "open" }) : undefined;
    case "change-began":
      return next(life, { changes: life.changes + 1 });
    case "change-ended":
      return next(life, { changes: life.changes - 1 });
    case "hurry":
      return life.isHurried ? undefined : next(life, { isHurried: true });
    case "take": {
      const isAvailable = event.token.purpose === "leave" ? phase === "running" && holder === undefined : isFree(life);
      return isAvailable ? next(life, { holder: event.token }) : undefined;
    }
    case "interrupt":
      if (phase !== "stopping" || life.stop?.request.yieldsToLeaves !== true) return undefined;
      if (successor !== undefined || suspended !== undefined || event.token.purpose !== "leave") return undefined;
      return next(life, { successor: event.token }, { kind: "make-way" });
    case "gone": {
      const waiting = [phase === "stopping" || phase === "settling" ? holder : undefined, suspended?.token, successor];
      return next<Token>(loading, { phase: "gone" }, ...waiting.flatMap((token) => tell(token, missing)));
    }
    case "frozen":
    case "freeze-failed":
      return stepAnswer(life, event);
    case "quiet":
      return phase === "settling" && mayGo(life) ? next(life, { phase: "stopped" }, ...tell(holder)) : undefined;
    case "timed-out":
      return phase === "settling" ? thaw(life, unanswered) : undefined;
    case "release":
      if (event.token === suspended?.token) return next(life, { suspended: { ...suspended, token: undefined } });
      return event.token === holder ? release(life, event.isPinned) : undefined;
    case "pass":
      if (event.token !== holder) return undefined;
      return next(life, { holder: event.to }, ...(phase === "stopped" ? tell(event.to) : []));
    case "stop": {
      const { token, request, nowMs } = event;
      if (token !== holder || phase !== "running") return undefined;
      return next(
        life,
        { phase: "stopping", stop: { request, pausedAtMs: nowMs } },
        { kind: "freeze", token, request },
      );
    }
    case "commit":
      return event.token === holder && phase === "stopped" ? next(life, { phase: "committing" }) : undefined;
  }
}

/** The app has answered a Freeze. */
function stepAnswer<Token extends Purposeful>(
  life: Life<Token>,
  answer: Extract<LifeEvent<Token>, { kind: "frozen" | "freeze-failed" }>,
): LifeStep<Token> | undefined {
  const { phase, holder, stop, successor } = life;
  const toSuccessor = { phase: "running", holder: successor, stop: undefined, successor: undefined } as const;
  if (phase === "withdrawing") {
    const opening: LifeEffect<Token>[] = answer.kind === "frozen" ? [{ kind: "open" }] : [];
    return next(life, toSuccessor, ...opening, ...tell(successor));
  }
  if (phase !== "stopping" || stop === undefined) return undefined;
  if (answer.kind === "freeze-failed" && answer.failure.code === "Aborted" && successor !== undefined) {
    return next(life, { ...toSuccessor, suspended: { token: holder, stop } }, ...tell(successor));
  }
  // The app answered the holder's Freeze before it could make way, so a successor has come too late.
  const { life: after, effects } =
    answer.kind === "frozen"
      ? settle(life, stop, answer)
      : next(life, { phase: "running", stop: undefined }, ...tell(holder, answer.failure));
  return next<Token>(after, { successor: undefined }, ...effects, ...tell(successor, busy));
}

function settle<Token extends Purposeful>(life: Life<Token>, asked: Stop, frozen: Frozen): LifeStep<Token> {
  if (frozen.failure !== undefined) return thaw(life, frozen.failure);
  const stop = { request: asked.request, pausedAtMs: frozen.pausedAtMs ?? asked.pausedAtMs, images: frozen.images };
  if (frozen.isQuiet && mayGo(life)) return next(life, { phase: "stopped", stop }, ...tell(life.holder));
  return next(life, { phase: "settling", stop }, { kind: "await-answers" });
}

/** The stop has failed although the app froze the unit. The holder keeps the unit until it gives it back. */
function thaw<Token>(life: Life<Token>, reason: Failure): LifeStep<Token> {
  const { holder: token } = life;
  return next(life, { phase: "running", stop: undefined }, { kind: "open", token }, ...tell(token, reason));
}

function release<Token>(life: Life<Token>, isPinned: boolean): LifeStep<Token> {
  const { holder, suspended } = life;
  const unheld = { holder: undefined, stop: undefined, suspended: undefined };
  // An Unfreeze also ends the wait for a safe point that the app has kept standing for a suspended stop.
  const ending: LifeEffect<Token>[] = [{ kind: "unfreeze" }, ...tell(suspended?.token, aborted)];
  if (life.phase === "stopping") return next(life, { ...unheld, phase: "withdrawing" }, ...ending);
  const opening: LifeEffect<Token>[] = isFrozen(life) ? [{ kind: "open", token: holder }] : [];
  if (suspended === undefined) return next(life, { ...unheld, phase: "running" }, ...opening);
  const { token, stop } = suspended;
  if (token === undefined || isPinned) return next(life, { ...unheld, phase: "running" }, ...opening, ...ending);
  const freeze: LifeEffect<Token> = { kind: "freeze", token, request: stop.request };
  return next(life, { phase: "stopping", holder: token, stop, suspended: undefined }, ...opening, freeze);
}

/** A change holds back the unit as a whole, but not one member that leaves it. */
function mayGo({ holder, changes }: Life<Purposeful>): boolean {
  return changes === 0 || holder?.purpose === "leave";
}

function next<Token>(
  life: Life<Token>,
  change: Partial<Life<NoInfer<Token>>>,
  ...effects: LifeEffect<NoInfer<Token>>[]
): LifeStep<Token> {
  // Every life has the same shape this way, which a drain of many units notices.
  const { phase, holder, stop, successor, suspended, changes, isHurried } = life;
  return { life: Object.assign({ phase, holder, stop, successor, suspended, changes, isHurried }, change), effects };
}

function tell<Token>(token: Token | undefined, reason?: Failure): LifeEffect<Token>[] {
  return token === undefined ? [] : [{ kind: "tell", token, failure: reason }];
}
