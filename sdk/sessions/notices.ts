import { type DescMessage, fromBinary, type MessageShape, toBinary } from "@bufbuild/protobuf";
import type { Notice } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Runtime } from "../runtime/runtime.ts";

export function sendNotice<Schema extends DescMessage>(
  { link }: Runtime,
  incarnation: string,
  schema: Schema,
  message: MessageShape<Schema>,
): void {
  const payload = toBinary(schema, message);
  const value = { $typeName: "handover.model.v1.Notice", incarnation, payload } as const;
  link.sendWhole({ case: "notice", value }, payload.length);
}

/** One that cannot be read counts as lost. To throw would end the link to the sidecar, and every object with it. */
export function readNotice<Schema extends DescMessage>(
  { log }: Runtime,
  schema: Schema,
  { incarnation, payload }: Notice,
): MessageShape<Schema> | undefined {
  try {
    return fromBinary(schema, payload);
  } catch (caught) {
    log.warn({ peer: incarnation, err: caught }, "a notice could not be read");
    return undefined;
  }
}
