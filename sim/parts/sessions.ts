import type { SessionOptions } from "../../sdk/api/sessions.ts";
import { SessionError } from "../../sdk/client/index.ts";
import type { ActorSelf, SessionEnd } from "../../sdk/index.ts";
import { keyOf } from "../errand.ts";
import type { Scene } from "../scene.ts";
import { drift } from "../timeline.ts";
import type { Traced, TracedSelf } from "./traced.ts";

export interface SessionState {
  /** The login whose session the hooks have begun and not ended. */
  login: number | undefined;
  /** In true time, while the client is away. */
  awaySinceMs: number | undefined;
}

export type SessionSelf = TracedSelf<SessionState> & Pick<ActorSelf, "session">;

export const noSession = (): SessionState => ({ login: undefined, awaySinceMs: undefined });

/** Numbers a game's logins, and compares what each client hears with what its Actor's hooks did. */
export class Logins {
  private readonly endings = new Map<number, SessionEnd>();
  private last = 0;
  private readonly graceMs: number;
  private readonly types: readonly string[];
  private readonly scene: Scene;

  /** `types` are those whose objects have streams, or share a unit with one that has. */
  constructor(scene: Scene, graceMs: number, types: readonly string[]) {
    this.types = types;
    this.scene = scene;
    this.graceMs = graceMs;
  }

  /** The units are confirmed, or no host has crashed. A gateway's crash excuses nothing. */
  get isExact(): boolean {
    const { oracle, pods } = this.scene;
    const areConfirmed = this.types.every((type) => this.scene.isConfirmed(type));
    return !oracle.isLossy && (areConfirmed || !pods.some(({ serves, isHarmed }) => serves && isHarmed));
  }

  /** The number of a new login. `authenticate` has to pass it on as `data`. */
  next(): number {
    return ++this.last;
  }

  endOf(login: number): SessionEnd | undefined {
    return this.endings.get(login);
  }

  /** Checks that a client's session or call ended with `code`, or that its grace period had really passed. */
  expectEnd(login: number, ending: unknown, code?: SessionError["code"]): void {
    const { oracle } = this.scene;
    if (!(ending instanceof SessionError)) throw ending;
    oracle.expect("sdk", "the name of a client's error", ending.name, "SessionError");
    if (ending.code === code) return oracle.count(`sessions ended as ${code}`);
    if (!this.isExact || (ending.code === "SessionLost" && this.mayHaveExpired(login))) return;
    oracle.fail(4, `login ${login} ended as ${ending.code} (${ending.message}), and not as ${code ?? "it chose"}`);
  }

  /** Hooks that check their own order. Each returns whether its turn counts. */
  hooks(traced: Pick<Traced, "turn">): Required<Omit<SessionOptions<SessionSelf, never>, "client">> {
    const { oracle, timeline } = this.scene;
    const begin = (self: SessionSelf, hook: string, isInOrder: boolean): boolean => {
      const counts = traced.turn(self);
      if (counts && !isInOrder && this.isExact) oracle.fail(4, `${keyOf(self)} ran ${hook} out of order`);
      return counts;
    };
    return {
      onConnect(self, data) {
        const isInOrder = self.state.login === undefined && self.session?.connected === true;
        Object.assign(self.state, { login: data, awaySinceMs: undefined });
        return begin(self, "onConnect", isInOrder && typeof data === "number");
      },
      onDisconnect(self) {
        const isInOrder = self.state.awaySinceMs === undefined && self.session?.connected !== true;
        self.state.awaySinceMs = timeline.nowMs;
        return begin(self, "onDisconnect", isInOrder && self.state.login !== undefined);
      },
      onReconnect(self) {
        const isInOrder = self.state.awaySinceMs !== undefined;
        self.state.awaySinceMs = undefined;
        return begin(self, "onReconnect", isInOrder);
      },
      onSessionEnd: (self, reason) => {
        const { login, awaySinceMs = Infinity } = self.state;
        const isEarly = reason === "expired" && timeline.nowMs - awaySinceMs < this.graceMs * (1 - drift);
        Object.assign(self.state, noSession());
        if (!begin(self, `onSessionEnd as ${reason}`, login !== undefined && !isEarly)) return false;
        oracle.count(`onSessionEnd ${reason}`);
        if (login !== undefined) this.endings.set(login, reason);
        return true;
      },
    };
  }

  /** A session that has ended keeps its last word for the grace period only, and no hook tells when that is over. */
  private mayHaveExpired(login: number): boolean {
    const ending = this.endOf(login);
    if (ending === "expired") return true;
    return (ending === "kicked" || ending === "replaced") && this.scene.delays.hasSeen(0, "fault", "crash");
  }
}
