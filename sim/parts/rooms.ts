import type { ActorHooks } from "../../sdk/api/options.ts";
import type { JoinOptions } from "../../sdk/api/self.ts";
import type { ActorSelf, Address, LeaveReason, Member, Recovery, SpotRef } from "../../sdk/index.ts";
import { keyOf } from "../errand.ts";
import { kickText } from "../memberships.ts";
import type { HostProgram } from "../scene.ts";
import type { Carriage } from "./policies.ts";
import { type Audit, Traced, type TracedSelf } from "./traced.ts";

// Traced types that join rooms or are rooms. Each keeps the list that its hooks have given it.

export interface Company {
  /** For a room, who has joined. For a member, where. */
  company: string[];
}

export interface MemberState extends Company {
  /** Where its last wish has to take it: a room, or "" for none. Undefined once the wish has been denied. */
  wanted: string | undefined;
  /** It has called `leave`, and has neither wished nor heard anything since. */
  isLeaving: boolean;
}

export type MemberSelf<State = object> = TracedSelf<MemberState & State> &
  Pick<ActorSelf, "currentSpot" | "join" | "leave">;
export type RoomSelf<State = object> = TracedSelf<Company & State> & { readonly members: Iterable<Address> };

/** Each hook has to change the list, or it has run twice. Returns whether the turn counts. */
function note(
  traced: Pick<Traced, "program" | "turn">,
  self: TracedSelf<Company>,
  other: Address,
  isCompany: boolean,
): boolean {
  const { oracle } = traced.program.scene;
  const counts = traced.turn(self);
  const { company } = self.state;
  const index = company.indexOf(keyOf(other));
  if (counts && isCompany === index >= 0 && !oracle.isLossy && self.recovered === undefined)
    oracle.fail(2, `${keyOf(self)} heard twice that it is ${isCompany ? "with" : "without"} ${keyOf(other)}`);
  if (index >= 0) company.splice(index, 1);
  if (isCompany) company.push(keyOf(other));
  return counts;
}

function disagreement({ state }: TracedSelf<Company>, company: readonly Address[]): string | undefined {
  const [actual, told] = [company.map(keyOf), state.company].map((keys) => keys.toSorted().join());
  return actual === told ? undefined : `is with [${actual}], and was told [${told}]`;
}

export class TracedMember<State extends object = object> extends Traced<MemberState & State> {
  /** To spread into the definition, after `options`. */
  readonly hooks: Required<ActorHooks<MemberSelf<State>>> & {
    readonly onRecover: (self: MemberSelf<State>, recovery: Recovery) => void;
  };
  /** Whether the Actor joins only with `orCreate`, and only rooms that close when empty. A closing then denies no wish. */
  outlastsClosing: (self: Address) => boolean = () => false;

  constructor(program: HostProgram, type: string, state: () => State, carriage?: Carriage) {
    super(program, type, () => ({ company: [], wanted: "", isLeaving: false, ...state() }), carriage);
    const { oracle, memberships } = program.scene;
    const deny = ({ state }: MemberSelf, spot: Address): void => {
      if (state.wanted === keyOf(spot)) state.wanted = undefined;
    };
    this.hooks = {
      // The store knows its Spot, and its checkpoint may not.
      onRecover: (self, recovery) => {
        this.options.onRecover(self, recovery);
        self.state.company = self.currentSpot ? [keyOf(self.currentSpot)] : [];
      },
      onJoined: (self, { spot }) => {
        self.state.isLeaving = false;
        if (!note(this, self, spot, true)) return;
        oracle.count("joins");
        memberships.onJoinEnded(self, spot, true);
      },
      onLeft: (self, left) => {
        self.state.isLeaving = false;
        if (left.reason === "kicked" || (left.reason === "closed" && !this.outlastsClosing(self)))
          deny(self, left.spot);
        if (note(this, self, left.spot, false)) memberships.onLeft(self, left);
      },
      onJoinFailed: (self, { spot, error }) => {
        deny(self, spot);
        if (!this.turn(self)) return;
        oracle.count(`joins failed as ${error.code}`);
        memberships.onJoinEnded(self, spot, false);
      },
    };
  }

  join(self: MemberSelf, room: SpotRef, request?: unknown, options?: JoinOptions): void {
    this.checkLeaving(self);
    self.join(room, request, options);
    self.state.wanted = keyOf(room);
    self.state.isLeaving = false;
    this.program.scene.memberships.onJoinWished(self, room);
  }

  leave(self: MemberSelf): void {
    this.checkLeaving(self);
    this.program.scene.memberships.onLeaveWished(self, self.currentSpot);
    self.state.isLeaving ||= self.currentSpot !== undefined;
    self.state.wanted = "";
    self.leave();
  }

  auditMember(self: MemberSelf, amiss?: string): Audit {
    const { oracle } = this.program.scene;
    const company = self.currentSpot ? [self.currentSpot] : [];
    const { wanted } = self.state;
    const isAstray = oracle.isExact && wanted !== undefined && wanted !== company.map(keyOf).join();
    amiss ??= isAstray ? `wished for [${wanted}], and is elsewhere without having been told` : undefined;
    return this.audit(self, amiss ?? disagreement(self, company), company);
  }

  private checkLeaving(self: MemberSelf): void {
    const { oracle } = this.program.scene;
    if (!self.state.isLeaving || !oracle.isExact) return;
    oracle.count("turns during a leave");
    if (self.currentSpot !== undefined) oracle.fail("sdk", `currentSpot of ${keyOf(self)} hides that it is leaving`);
  }
}

export class TracedRoom<State extends object = object> extends Traced<Company & State> {
  constructor(program: HostProgram, type: string, state: () => State, carriage?: Carriage) {
    super(program, type, () => ({ company: [], ...state() }), carriage);
  }

  /** To spread into the definition, after `options`. Each returns whether its turn counts. */
  readonly hooks = {
    onJoined: (self: RoomSelf<State>, member: Address): boolean => note(this, self, member, true),
    onLeave: (self: RoomSelf<State>, member: Address, reason: LeaveReason): boolean => {
      const counts = note(this, self, member, false);
      if (counts) this.program.scene.memberships.onLeave(self, member, reason);
      return counts;
    },
  };

  kick(self: Address, member: Address & Pick<Member, "kick">): void {
    this.program.scene.memberships.onKicked(self, member);
    member.kick(kickText);
  }

  auditRoom(self: RoomSelf, amiss?: string): Audit {
    const company = [...self.members];
    return this.audit(self, amiss ?? disagreement(self, company), company);
  }
}
