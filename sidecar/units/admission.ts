import { type Failure, failure } from "../../common/error.ts";
import { type Call, Kind, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** Why a call can never run on an object of this type. `generation` is undefined when there is no object yet. */
export function checkCall(call: Call, type: TypeInfo, generation: number | undefined): Failure | undefined {
  if (call.toSpot === (type.kind === Kind.ACTOR)) {
    const [is, isNot] = call.toSpot ? ["an Actor", "a Spot"] : ["a Spot", "an Actor"];
    return failure("WrongType", `${call.key} is ${is}, and was addressed as ${isNot}`);
  }
  if (generation === undefined) return undefined;
  if (call.generation !== 0 && call.generation !== generation) {
    return failure("StaleGeneration", `generation ${call.generation} of ${call.key} has been destroyed`);
  }
  return hasHandler(type, call.handler) ? undefined : unknownHandler(type, call);
}

export function unknownHandler({ name }: TypeInfo, { handler }: Call): Failure {
  return failure("UnknownHandler", `the type ${name} has no handler ${JSON.stringify(handler)}`);
}

export function hasHandler({ handlers }: TypeInfo, handler: string): boolean {
  return handlers.includes(handler) || handler.startsWith("$");
}

export function firstMessageId(caller: string, { id }: Call): string {
  return `${caller}:${id}`;
}

/** Whether a turn may be waiting for the call's reply. The reply to a numbered send is only a receipt. */
export function isRequest({ wantsReply, sequence }: Call): boolean {
  return wantsReply && sequence === 0;
}
