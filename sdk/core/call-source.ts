import { HandoverError } from "../../common/error.ts";
import { isTypeName, typeNameRule } from "../../common/key.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { CallOptions, ListOptions, Page, RefOptions } from "../api/calls.ts";
import type { Codec } from "../codec/index.ts";
import { addressOf } from "../link/payload.ts";
import type { Uplink } from "../link/uplink.ts";
import { type Blueprint, isCount, isDefinition } from "./blueprint.ts";
import type { Catalogue } from "./catalogue.ts";
import { ObjectRef, type Origin } from "./ref.ts";

/** Whoever makes calls: the app from outside, or an object in one of its turns. */
export abstract class CallSource implements Origin {
  abstract readonly uplink: Uplink;
  abstract readonly catalogue: Catalogue;

  get hostId(): string {
    return this.uplink.link.welcome?.hostId ?? "";
  }

  originFor(_key: string, _waitsForTurn: boolean): number {
    return 0;
  }

  abstract start(call: Call, codec: Codec, signal?: AbortSignal): Promise<unknown>;

  isMemberOf(_key: string): boolean {
    return false;
  }

  track<Value>(promise: Promise<Value>): Promise<Value> {
    return promise;
  }

  actor(type: Blueprint | string, id: string, options?: RefOptions): ObjectRef {
    return new ObjectRef(this, type, id, false, options?.generation);
  }

  spot(type: Blueprint | string, id: string, options?: RefOptions): ObjectRef {
    return new ObjectRef(this, type, id, true, options?.generation);
  }

  create(type: Blueprint, args?: unknown, options?: CallOptions): Promise<ObjectRef> {
    if (isDefinition(type)) {
      return new ObjectRef(this, type, this.uplink.newId(), type.kind === "spot", undefined).create(args, options);
    }
    const why =
      "create takes a definition; with a type's name, use actor(type, id).create() or spot(type, id).create()";
    return this.track(Promise.reject(new HandoverError("InvalidArgument", why)));
  }

  list(type: Blueprint | string, options: ListOptions = {}): Promise<Page> {
    return this.track(this.#list(isDefinition(type) ? type.type : type, options));
  }

  async #list(type: string, { cursor, limit = 100 }: ListOptions): Promise<Page> {
    this.originFor("", false);
    if (!isTypeName(type)) throw new HandoverError("InvalidArgument", `a type's name is ${typeNameRule}`);
    if (!isCount(limit) || limit > 1_000) throw new HandoverError("InvalidArgument", "`limit` must be from 1 to 1,000");
    const page = await this.uplink.control.ask({ case: "listObjects", value: { type, cursor, limit } });
    return {
      objects: page.objects.map(({ key, generation, hostId, spot }) => ({
        ...addressOf(key),
        generation,
        hostId: hostId || undefined,
        spot: spot === "" ? undefined : addressOf(spot),
      })),
      cursor: page.cursor || undefined,
    };
  }
}
