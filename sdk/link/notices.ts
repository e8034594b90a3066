import { encode, type Format } from "../../proto/format/index.ts";
import type { Notice } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Uplink } from "./uplink.ts";

export function sendNotice<Message>(
  { link }: Pick<Uplink, "link">,
  incarnation: string,
  format: Format<Message>,
  message: Message,
): void {
  const payload = encode(format, message);
  link.send({ case: "notice", value: { incarnation, payload } }, payload.length);
}

/** A notice that cannot be read counts as lost. To throw would end the link to the sidecar, and every object with it. */
export function readNotice<Message>(
  { log }: Pick<Uplink, "log">,
  format: Format<Message>,
  { incarnation, payload }: Notice,
): Message | undefined {
  try {
    return format.decode(payload);
  } catch (caught) {
    log.warn({ peer: incarnation, err: caught }, "a notice could not be read");
    return undefined;
  }
}
