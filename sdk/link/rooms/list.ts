import { keyOf } from "../../../common/key.ts";
import { Start } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import { plainCodec } from "../../codec/index.ts";
import { newCall } from "../calls.ts";
import { checkedMs, checkOptions, encodePayload } from "../payload.ts";
import type { Uplink } from "../uplink.ts";
import { checkFields, readLimit, readQuery, type Row } from "./query.ts";

/** The call by which an app with no sidecar has a gateway list rooms. Its key's type is the rooms'. */
export const listHandler = "$listRooms";

export interface ListOptions {
  readonly where?: unknown;
  readonly orderBy?: unknown;
  readonly limit?: unknown;
  readonly timeoutMs?: number;
}

/** Without the `fields` of the type's listing, the index checks the query's. */
export async function listRooms(
  uplink: Uplink,
  type: string,
  options: ListOptions = {},
  fields?: readonly string[],
): Promise<readonly Row[]> {
  checkOptions("listRooms", options, ["where", "orderBy", "limit", "timeoutMs"]);
  const key = keyOf(type, "rooms");
  const [query, limit, timeoutMs] = [
    readQuery(options),
    readLimit(options.limit),
    checkedMs("timeoutMs", options.timeoutMs),
  ];
  if (fields !== undefined) checkFields(query, type, fields);
  if (uplink.isRelayed) {
    const call = newCall(key, listHandler, encodePayload(plainCodec, options, "query"), Start.NEVER, timeoutMs);
    return (await uplink.calls.start({ ...call, wantsReply: true }, plainCodec)) as Row[];
  }
  const answer = uplink.finder.ask(type, { kind: "list", query, limit, isChecked: fields !== undefined }, timeoutMs);
  return (await uplink.calls.waitFor(answer)).rows!;
}
