import type { MessageInitShape } from "@bufbuild/protobuf";
import { HandoverError, toFailure } from "../../common/error.ts";
import { type Control, ControlResultSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { Admin } from "./admin.ts";

type Response = MessageInitShape<typeof ControlResultSchema>["response"];

/** Answers an app's request to the admin service. */
export async function answerControl(admin: Admin, app: AppChannel, { id, request }: Control): Promise<void> {
  const response = await perform(admin, request).catch((error: unknown): Response => ({
    case: "failure",
    value: toFailure(error),
  }));
  app.send({ case: "controlResult", value: { id, response } as MessageInitShape<typeof ControlResultSchema> });
}

async function perform(admin: Admin, request: Control["request"]): Promise<Response> {
  switch (request.case) {
    case "relocate":
      return { case: request.case, value: await admin.relocate(request.value) };
    case "shutdown":
      return { case: request.case, value: await admin.shutdown(request.value) };
    case "resume":
      return { case: request.case, value: await admin.resume() };
    case "status":
      return { case: request.case, value: admin.status() };
    case "listHosts":
      return { case: request.case, value: await admin.listHosts() };
    case "listObjects":
      return { case: request.case, value: await admin.listObjects(request.value) };
    default:
      throw new HandoverError("InvalidArgument", "the sidecar does not know this request");
  }
}
