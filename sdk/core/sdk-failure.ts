import { type ErrorCode, HandoverError, messageOf } from "../../common/error.ts";
import { decodePayload } from "../link/payload.ts";
import type { LiveObject } from "./object.ts";
import { SdkFailure } from "./thrown.ts";

export function sdkFailure(code: ErrorCode, object: LiveObject, what: string): SdkFailure {
  return new SdkFailure(code, `${JSON.stringify(object.key)} ${what}`);
}

/** For the failure of a step that is the SDK's own. */
export function asSdkFailure(caught: unknown): SdkFailure {
  return new SdkFailure(caught instanceof HandoverError ? caught.code : "Internal", messageOf(caught));
}

export function decodeFor(object: LiveObject, bytes: Uint8Array): unknown {
  try {
    return decodePayload(object.blueprint.codec, bytes);
  } catch (caught) {
    throw asSdkFailure(caught);
  }
}

export function requireLive(object: LiveObject): void {
  if (object.blank) throw sdkFailure("NotFound", object, "does not exist");
}
