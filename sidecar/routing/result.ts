import { create } from "@bufbuild/protobuf";
import type { Failure } from "../../common/error.ts";
import { FailureSchema, type Result } from "../../proto/gen/handover/model/v1/model_pb.ts";

export const noBytes: Uint8Array = new Uint8Array();

export function resultOf(id: number, payload: Uint8Array, failed: Failure | undefined): Result {
  return { $typeName: "handover.model.v1.Result", id, payload, failure: failed && create(FailureSchema, failed) };
}
