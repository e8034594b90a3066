import { fromBase64 } from "../../../common/base64.ts";
import { HandoverError } from "../../../common/error.ts";
import { keyOf } from "../../../common/key.ts";
import { limits } from "../../../common/limits.ts";
import { Start } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import type { Login } from "../../../proto/gen/handover/session/v1/session_pb.ts";
import { fillFromText } from "../../../proto/handover/client/v1/bytes.ts";
import type { CloseCode } from "../../../proto/handover/client/v1/client.ts";
import type { Address, Directory } from "../../api/calls.ts";
import type { Authenticate } from "../../api/sessions.ts";
import { plainCodec } from "../../codec/index.ts";
import type { CallSource } from "../../core/call-source.ts";
import { startByMessage } from "../../core/lifecycle.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { andThen } from "../../core/turn.ts";
import { sdkFailure } from "../../core/sdk-failure.ts";
import type { Vitals } from "../../core/vitals.ts";
import { hasCode, newCall } from "../../link/calls.ts";
import { encodePayload } from "../../link/payload.ts";
import { formatToken, loginMs, newSecret } from "../../link/token.ts";
import { Refusal } from "../../refuse.ts";
import { accessOf } from "./access.ts";
import type { Ticket } from "./formats.ts";
import { ensureSessions, ownOutlet, sessionsOf } from "./outlet.ts";

// A login only leaves a ticket with each Actor. The session begins when the client attaches with it, so a login that
// its client has given up on replaces nobody. A login that is taken up late does not replace a later one either.

const ticketMs = 60_000;
const ticketsPerActor = 8;

type Answer = { bindings: (Address & { token: string })[] } | { code: CloseCode; message: string };

export async function answerLogin(
  fleet: CallSource,
  vitals: Vitals,
  authenticate: Authenticate,
  login: Login,
): Promise<Answer> {
  const { uplink } = fleet;
  const { address, headers, frame } = login;
  try {
    const parsed = JSON.parse(frame) as unknown[];
    fillFromText(parsed, fromBase64);
    const credentials = parsed[3];
    vitals.working++;
    const { actors, data } = await Promise.resolve()
      .then(() => authenticate(credentials, { address, headers, fleet: fleet as unknown as Directory }))
      .finally(() => vitals.working--);
    if (!Array.isArray(actors) || actors.length === 0 || actors.length > limits.actorsPerSession) {
      throw new HandoverError("InvalidArgument", `\`actors\` must list from 1 to ${limits.actorsPerSession} Actors`);
    }
    const keys = new Map(actors.map(({ type, id }: Address) => [keyOf(type, id), { type, id }]));
    const bindings = await Promise.all(
      [...keys].map(async ([key, actor]) => ({ ...actor, token: await bind(fleet, key, actor.type, data) })),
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
      uplink.log.warn({ err: caught }, "a login could not be completed, and its client will try again");
      return { code: "Unavailable", message: "the game cannot take the login now" };
    }
    uplink.log.error({ err: caught }, "a login failed");
    return { code: "LoginFailed", message: "the server could not complete the login" };
  }
}

async function bind({ uplink, catalogue }: CallSource, key: string, type: string, data: unknown): Promise<string> {
  const call = newCall(key, "$bind", encodePayload(catalogue.codecOf(type), data, "data"), Start.UNSPECIFIED, loginMs);
  call.wantsReply = true;
  return (await uplink.calls.start(call, plainCodec)) as string;
}

/** `$bind`. It returns a token, or the empty string if a second login is refused. */
export function issueTicket(self: TurnSelf, data: Uint8Array): unknown {
  const { object: actor, uplink } = self;
  if (accessOf(actor.blueprint) === undefined) {
    throw sdkFailure("InvalidDefinition", actor, "takes no client, since its type has no option `client`");
  }
  if (isTaken(actor)) return "";
  return andThen(actor.blank && startByMessage(self), () => {
    const sessions = ensureSessions(actor);
    const expiresAt = uplink.clock.now() + ticketMs;
    const ticket = { secret: newSecret(), data: Buffer.from(data), expiresAt, isOvertaken: false };
    sessions.tickets = [...sessions.tickets, ticket].slice(-ticketsPerActor);
    return formatToken({ key: actor.key, toSpot: false, secret: ticket.secret });
  });
}

export function redeemTicket(actor: LiveObject, secret: string): Ticket | undefined {
  const sessions = sessionsOf.get(actor);
  const { uplink } = actor;
  if (sessions === undefined) return undefined;
  const tickets = (sessions.tickets = sessions.tickets.filter(({ expiresAt }) => expiresAt > uplink.clock.now()));
  const index = tickets.findIndex((ticket) => ticket.secret === secret);
  if (index < 0) return undefined;
  for (const earlier of tickets.slice(0, index)) earlier.isOvertaken = true;
  return tickets.splice(index, 1)[0];
}

/** A client that is in its grace period keeps nobody out: most often it is the same player, after a reload. */
export function isTaken(actor: LiveObject): boolean {
  return accessOf(actor.blueprint)?.secondLogin === "refuse" && !!ownOutlet(actor)?.kept.gateway;
}
