import { HandoverError } from "../../common/error.ts";
import { keyOf } from "../../common/key.ts";
import { limits } from "../../common/limits.ts";
import { Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Login } from "../../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode } from "../../proto/handover/client/v1/client.ts";
import type { Address, Directory } from "../api/calls.ts";
import type { Authenticate } from "../api/sessions.ts";
import { plainCodec } from "../codec/index.ts";
import { Refusal } from "../refuse.ts";
import type { Caller } from "../runtime/caller.ts";
import { hasCode, newCall } from "../runtime/calls.ts";
import { startByMessage } from "../runtime/lifecycle.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import { verdict } from "../runtime/message.ts";
import { encodePayload } from "../runtime/payload.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { andThen } from "../runtime/turn.ts";
import { ownOutlet, sessionsOf, type Ticket } from "./sessions.ts";
import { formatToken, newSecret } from "./token.ts";

// A login only leaves a ticket with each Actor. The session begins when the client attaches with it, so a login that
// its client has given up on replaces nobody. One that is taken up late does not replace a later one either.

/** The name under which a host that has `authenticate` offers it. */
export const loginService = "handover.session.v1";
/** How long a gateway waits for a login's answer. */
export const loginMs = 30_000;
const ticketMs = 60_000;
const ticketsPerActor = 8;

type Answer = { bindings: (Address & { token: string })[] } | { code: CloseCode; message: string };

export async function answerLogin(fleet: Caller, authenticate: Authenticate, login: Login): Promise<Answer> {
  const { runtime } = fleet;
  const { address, headers, frame } = login;
  try {
    const [, , , credentials] = JSON.parse(frame) as unknown[];
    runtime.working++;
    const { actors, data } = await Promise.resolve()
      .then(() => authenticate(credentials, { address, headers, fleet: fleet as unknown as Directory }))
      .finally(() => runtime.working--);
    if (!Array.isArray(actors) || actors.length === 0 || actors.length > limits.actorsPerSession) {
      throw new HandoverError("InvalidArgument", `\`actors\` must list from 1 to ${limits.actorsPerSession} Actors`);
    }
    const keys = new Map(actors.map(({ type, id }: Address) => [keyOf(type, id), { type, id }]));
    const bindings = await Promise.all(
      [...keys].map(async ([key, actor]) => ({ ...actor, token: await bind(runtime, key, actor.type, data) })),
    );
    if (bindings.every(({ token }) => token !== "")) return { bindings };
    return { code: "AlreadyConnected", message: "another client is logged in" };
  } catch (caught) {
    if (caught instanceof Refusal) {
      return { code: "LoginRefused", message: caught.message.slice(0, 1_024) };
    }
    if (
      hasCode(caught, "DeadlineExceeded", "OutcomeUnknown", "Overloaded", "StoreUnavailable", "FleetFull", "Closed")
    ) {
      runtime.log.warn({ err: caught }, "a login could not be completed, and its client will try again");
      return { code: "Unavailable", message: "the game cannot take the login now" };
    }
    runtime.log.error({ err: caught }, "a login failed");
    return { code: "LoginFailed", message: "the server could not complete the login" };
  }
}

async function bind({ calls, catalogue }: Runtime, key: string, type: string, data: unknown): Promise<string> {
  const call = newCall(key, "$bind", encodePayload(catalogue.codecOf(type), data, "data"), Start.UNSPECIFIED, loginMs);
  call.wantsReply = true;
  return (await calls.start(call, plainCodec)) as string;
}

/** `$bind`. It returns a token, or the empty string if a second login is refused. */
export function issueTicket(self: TurnSelf, data: Uint8Array): unknown {
  const { object: actor, runtime } = self;
  if (actor.blueprint.access === undefined) {
    throw verdict("InvalidDefinition", actor, "takes no client, since its type has no option `client`");
  }
  if (isTaken(actor)) return "";
  return andThen(actor.blank && startByMessage(self), () => {
    const sessions = sessionsOf(actor);
    const expiresAt = runtime.clock.now() + ticketMs;
    const ticket = { secret: newSecret(), data: Buffer.from(data), expiresAt, isOvertaken: false };
    sessions.tickets = [...sessions.tickets, ticket].slice(-ticketsPerActor);
    return formatToken({ key: actor.key, toSpot: false, secret: ticket.secret });
  });
}

export function redeemTicket({ sessions, runtime }: LiveObject, secret: string): Ticket | undefined {
  if (sessions === undefined) return undefined;
  const tickets = (sessions.tickets = sessions.tickets.filter(({ expiresAt }) => expiresAt > runtime.clock.now()));
  const index = tickets.findIndex((ticket) => ticket.secret === secret);
  if (index < 0) return undefined;
  for (const earlier of tickets.slice(0, index)) earlier.isOvertaken = true;
  return tickets.splice(index, 1)[0];
}

/** A client that is in its grace period keeps nobody out: most often it is the same player, after a reload. */
export function isTaken(actor: LiveObject): boolean {
  return actor.blueprint.access?.secondLogin === "refuse" && !!ownOutlet(actor)?.kept.gateway;
}
