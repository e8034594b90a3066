import { limits } from "../../common/limits.ts";
import type { Format } from "../../proto/format/index.ts";
import { ControlFormat, ControlResultFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { Control, ControlResult } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { CallFormat, ResultFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Call, Result } from "../../proto/gen/handover/model/v1/model_pb.ts";

/**
 * A path of the HTTP API for the SDK, whose payloads JSON could not carry. Both bodies are messages that each follow
 * their length, as 4 bytes big-endian. Each question has one answer with its id, which is sent as soon as it is known.
 */
export interface RelayRoute<Question, Answer> {
  readonly path: string;
  readonly question: Format<Question>;
  readonly answer: Format<Answer>;
  readonly bodyBytes: number;
}

export const relayMediaType = "application/vnd.handover.relay";

export const callsRoute: RelayRoute<Call, Result> = {
  path: "/v1/relay/calls",
  question: CallFormat,
  answer: ResultFormat,
  bodyBytes: limits.apiBodyBytes,
};

export const controlRoute: RelayRoute<Control, ControlResult> = {
  path: "/v1/relay/control",
  question: ControlFormat,
  answer: ControlResultFormat,
  bodyBytes: 64 * 2 ** 10,
};
