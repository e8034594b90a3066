import { toBase64 } from "../../../common/base64.ts";
import { HandoverError, messageOf } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import { asText, pack, type Packed } from "../../../proto/handover/client/v1/bytes.ts";
import type { CallCode, StreamFrame } from "../../../proto/handover/client/v1/client.ts";
import type { ClientEvent } from "../../api/sessions.ts";
import type { PayloadType } from "../../api/timers.ts";

/** Events are told by their fields, so that those of another copy of the SDK work too. */
const latestWins = { isLatestWins: true };

export class DefinedEvent {
  readonly name: string;
  readonly isLatestWins: boolean;
  readonly head: string;

  constructor(name: string, isLatestWins: boolean) {
    this.name = name;
    this.isLatestWins = isLatestWins;
    this.head = `"push",${JSON.stringify(name)}`;
  }
}

/** Like `payload`, for an event such as a state frame: a client that is behind gets only the newest. */
export function latest<Value>(): PayloadType<Value> {
  return latestWins as object;
}

/** Names what objects push to clients, as in `defineEvents({ chat: payload<string>(), frame: latest<Frame>() })`. */
export function defineEvents<Payloads>(payloads: {
  readonly [Name in keyof Payloads]: PayloadType<Payloads[Name]>;
}): { readonly [Name in keyof Payloads]: ClientEvent<Payloads[Name]> };
export function defineEvents(payloads: object): object {
  return Object.fromEntries(
    Object.entries(payloads).map(([name, type]) => [
      name,
      new DefinedEvent(name, (type as Partial<DefinedEvent> | undefined)?.isLatestWins === true),
    ]),
  );
}

/** `text` is a frame's JSON from its kind on. */
export function isPush(text: string): boolean {
  return text.startsWith('"push"');
}

export function pushText(event: DefinedEvent, value: unknown): string {
  if (typeof event?.head === "string") return frameText(event.head, value, event.name);
  throw new HandoverError("InvalidArgument", "an event must be one of those that defineEvents returned");
}

/**
 * A frame's JSON from its kind on. Bytes are in their text form, which a host or gateway of any release can keep and pass
 * on. Throws NotSerializable or PayloadTooLarge.
 */
export function frameText(head: string, value: unknown, name: string): string {
  let frame: Packed;
  try {
    frame = pack(head, value, name);
  } catch (caught) {
    throw new HandoverError("NotSerializable", messageOf(caught));
  }
  if (frame.length <= limits.pushCharacters) return typeof frame === "string" ? frame : asText(frame, toBase64);
  throw new HandoverError(
    "PayloadTooLarge",
    `${name} has ${frame.length} characters, and the limit is ${limits.pushCharacters}`,
  );
}

export const voidText: string = JSON.stringify(["void"] satisfies StreamFrame).slice(1);

export function failText(call: number, code: CallCode, message: string): string {
  return JSON.stringify(["fail", call, code, message] satisfies StreamFrame).slice(1);
}
