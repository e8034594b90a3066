// A HandoverError crosses gRPC in a trailer, beside the nearest status for clients that know nothing of handover.
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { FailureSchema } from "../proto/gen/handover/model/v1/model_pb.ts";
import { fromFailure, HandoverError, toFailure, type ErrorCode } from "./error.ts";

const failureTrailer = "handover-failure-bin";

const statusOfCode: Partial<Record<string, grpc.status>> = {
  InvalidArgument: grpc.status.INVALID_ARGUMENT,
  NotFound: grpc.status.NOT_FOUND,
  Refused: grpc.status.PERMISSION_DENIED,
  DeadlineExceeded: grpc.status.DEADLINE_EXCEEDED,
  Internal: grpc.status.INTERNAL,
};

const codeOfStatus: Partial<Record<grpc.status, ErrorCode>> = {
  [grpc.status.UNAVAILABLE]: "SidecarUnavailable",
  [grpc.status.DEADLINE_EXCEEDED]: "DeadlineExceeded",
  [grpc.status.CANCELLED]: "Aborted",
  [grpc.status.RESOURCE_EXHAUSTED]: "PayloadTooLarge",
};

function trailer(name: string, value: Buffer): grpc.Metadata {
  const metadata = new grpc.Metadata();
  metadata.set(name, value);
  return metadata;
}

export function toStatus(caught: unknown): grpc.StatusObject {
  const failure = toFailure(caught);
  // HTTP/2 refuses large trailers, and the caller would learn nothing.
  const message = failure.message.slice(0, 1_000).toWellFormed();
  return {
    code: statusOfCode[failure.code] ?? grpc.status.FAILED_PRECONDITION,
    details: message,
    metadata: trailer(
      failureTrailer,
      Buffer.from(toBinary(FailureSchema, create(FailureSchema, { ...failure, message }))),
    ),
  };
}

export function fromStatus(error: grpc.ServiceError, address: string): HandoverError {
  const [sent] = error.metadata.get(failureTrailer);
  if (sent instanceof Buffer) return fromFailure(fromBinary(FailureSchema, sent));
  const details = error.details.replace(
    /^No connection established\. Last error: (Error: )?|\. Resolution note: $/g,
    "",
  );
  return new HandoverError(codeOfStatus[error.code] ?? "Internal", `${address}: ${details}`, { cause: error });
}
