import { AppBatchFormat, SidecarBatchFormat } from "../proto/gen/handover/app/v1/app_format.ts";
import type { AppBatch, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import { LinkRequestFormat, LinkResponseFormat } from "../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Conversation } from "./frames.ts";
import { limits } from "./limits.ts";

/** The conversation between an app and its sidecar, from the app's end. */
export const withSidecar: Conversation<AppBatch, SidecarBatch> = {
  out: AppBatchFormat,
  in: SidecarBatchFormat,
  batchBytes: limits.appBatchBytes,
};

/** The conversation between two sidecars, from the end that dials. */
export const withPeer: Conversation<LinkRequest, LinkResponse> = {
  out: LinkRequestFormat,
  in: LinkResponseFormat,
  batchBytes: limits.meshBatchBytes,
};

export function otherEndOf<Out, In>({ out, in: into, batchBytes }: Conversation<Out, In>): Conversation<In, Out> {
  return { out: into, in: out, batchBytes };
}
