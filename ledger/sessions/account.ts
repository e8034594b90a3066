import type { ReportViolation } from "../check/evidence.ts";
import type { RoomTick, PlayerBooks } from "./objects.ts";

interface Visit {
  /** The last tick that came. */
  tick: number;
  /**
   * The last tick that the room says it sent this player. That report travels apart from the ticks, and may come first.
   */
  last: number | undefined;
}

/** One client's books. It checks each push as it comes, and the rest against its Actor's books at the end. */
export class Account {
  /** The number of the last step that the client made. */
  steps = 0;
  readonly #report: ReportViolation;
  #stepped = 0;
  /** By room, the last tick if its frame has not come. */
  readonly #unframed = new Map<string, number>();
  #lastRoom = "";
  readonly #visits = new Map<string, Visit>();

  constructor(report: ReportViolation) {
    this.#report = report;
  }

  /** Whether the client has had every tick of every room that it has been in, and is in none. */
  get isSquare(): boolean {
    return this.#visits.size === 0 && !this.#unframed.has(this.#lastRoom);
  }

  /** Whether all that `room` has sent the client has come. */
  isDoneWith(room: string): boolean {
    return !this.#visits.has(room);
  }

  /** Notes that the client's Actor has joined `room`. */
  expect(room: string): void {
    this.#visit(room);
  }

  onStepped(number: number): void {
    this.#follows("the push of step", number, this.#stepped);
    this.#stepped = number;
  }

  onReply(number: number, reply: number): void {
    if (reply !== number) this.#report("misanswered", `step ${number} got the reply to step ${reply}`);
    if (this.#stepped < number) this.#report("reordered", `the reply to step ${number} came before its push`);
  }

  onSeated([room, tick]: RoomTick): void {
    const visit = this.#visit(room);
    if (visit.tick >= 0) this.#report("repeated", `it was seated in ${room} twice`);
    visit.tick = tick;
    this.#settle(room, visit);
  }

  onTick([room, tick]: RoomTick): void {
    const visit = this.#visits.get(room);
    if (visit === undefined) return this.#report("ran-unsent", `tick ${tick} came from ${room}, which it is not in`);
    this.#follows(`${room}'s tick`, tick, visit.tick);
    visit.tick = tick;
    this.#unframed.set((this.#lastRoom = room), tick);
    this.#settle(room, visit);
  }

  /**
   * A newer frame may replace an older one, even from the previous room. Each frame has to follow its own tick, and the
   * newest has to arrive.
   */
  onFrame([room, tick]: RoomTick): void {
    if (this.#unframed.get(room) !== tick) this.#report("reordered", `${room}'s frame ${tick} did not follow its tick`);
    this.#unframed.delete(room);
  }

  onUnseated([room, tick]: RoomTick): void {
    const visit = this.#visit(room);
    visit.last = tick;
    this.#settle(room, visit);
  }

  /** `hasResumed` is whether the client has had more than one connection. */
  close({ steps, faults, hooks }: PlayerBooks, hasResumed: boolean): void {
    for (const fault of faults) this.#report("reordered", fault);
    if (steps !== this.steps) this.#report("lost", `${steps} of its ${this.steps} steps ran`);
    if (this.#stepped !== this.steps) this.#report("lost", `${this.#stepped} of its ${this.steps} pushes came`);
    const wanted = hasResumed ? /^connect( disconnect reconnect)*$/ : /^connect$/;
    // What happened to the Actor before the login, such as a recovery, is not part of the session.
    const since = hooks.slice(hooks.indexOf("connect"));
    // A session goes on through a crash.
    const own = since.filter((hook) => hook !== "recover").join(" ");
    if (!wanted.test(own)) this.#report("callback", `its hooks ran as: ${hooks.join(" ")}`);
  }

  /** Reports the rooms of which the client has not had everything. */
  closeVisits(report: ReportViolation): void {
    for (const [room, { tick, last }] of this.#visits) {
      report("lost", `${room}'s last tick was ${last ?? "never told"}, and tick ${tick} came`);
    }
    if (this.#unframed.has(this.#lastRoom)) report("lost", `${this.#lastRoom}'s last frame never came`);
  }

  #visit(room: string): Visit {
    if (!this.#visits.has(room)) this.#visits.set(room, { tick: -1, last: undefined });
    return this.#visits.get(room)!;
  }

  #settle(room: string, { tick, last }: Visit): void {
    if (tick === last) this.#visits.delete(room);
  }

  #follows(what: string, number: number, previous: number): void {
    if (number !== previous + 1)
      this.#report(number > previous ? "lost" : "repeated", `${what} ${number} followed ${previous}`);
  }
}
