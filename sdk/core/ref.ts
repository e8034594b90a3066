import { HandoverError } from "../../common/error.ts";
import { keyOf } from "../../common/key.ts";
import { type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { CallOptions } from "../api/calls.ts";
import { type Codec, plainCodec } from "../codec/index.ts";
import { hasCode, newCall } from "../link/calls.ts";
import { OutboxFull } from "../link/courier.ts";
import { checkedMs, checkOptions, encodePayload } from "../link/payload.ts";
import type { Uplink } from "../link/uplink.ts";
import { type Blueprint, isDefinition } from "./blueprint.ts";
import type { Catalogue } from "./catalogue.ts";
import { type Found, foundSchema } from "./found.ts";
import { injectTrace } from "./tracing.ts";

/** What a reference uses of whoever made it. */
export interface Origin {
  readonly uplink: Uplink;
  readonly catalogue: Catalogue;
  /** The slot that a call comes from. Throws if this caller may not make it. */
  originFor(key: string, waitsForTurn: boolean): number;
  /** Throws if the call cannot be made. The reply is decoded with `codec`. */
  start(call: Call, codec: Codec, signal?: AbortSignal): Promise<unknown>;
  isMemberOf(key: string): boolean;
  /** Called with everything that the caller may be waiting for. */
  track<Value>(promise: Promise<Value>): Promise<Value>;
}

const callOptions: readonly (keyof CallOptions)[] = ["timeoutMs", "signal"];
const closingPollMs = { first: 5, longest: 200 };

function checkCallOptions(options: CallOptions): void {
  checkOptions("a call with its one payload", options, callOptions);
  if (options.signal === undefined || options.signal instanceof AbortSignal) return;
  throw new HandoverError("InvalidArgument", "`signal` must be an AbortSignal");
}

/** A reference. Whatever is wrong with it shows as the rejection of a call, like every other failure. */
export class ObjectRef {
  readonly type: string;
  readonly id: string;
  readonly generation: number | undefined;
  readonly #caller: Origin;
  readonly #given: Blueprint | string;
  readonly #toSpot: boolean;
  #key: string | undefined;

  constructor(caller: Origin, type: Blueprint | string, id: string, toSpot: boolean, generation: number | undefined) {
    this.type = isDefinition(type) ? type.type : type;
    this.id = id;
    this.generation = generation;
    this.#caller = caller;
    this.#given = type;
    this.#toSpot = toSpot;
  }

  get codec(): Codec {
    return isDefinition(this.#given) ? this.#given.codec : this.#caller.catalogue.codecOf(this.type);
  }

  /** Throws for a reference that can name no object. */
  checkedKey(): string {
    if (this.#key !== undefined) return this.#key;
    const key = keyOf(this.type, this.id);
    if (isDefinition(this.#given) && (this.#given.kind === "spot") !== this.#toSpot) {
      throw new HandoverError(
        "WrongType",
        `"${this.type}" is ${this.#toSpot ? "an Actor, and not a Spot" : "a Spot, and not an Actor"}`,
      );
    }
    if (this.generation !== undefined && !(Number.isSafeInteger(this.generation) && this.generation > 0)) {
      throw new HandoverError("InvalidArgument", "a generation is a whole number above 0");
    }
    return (this.#key = key);
  }

  request(handler: string, payload?: unknown, options?: CallOptions): Promise<unknown> {
    try {
      return this.#caller.track(this.#message(handler, payload, true, options));
    } catch (caught) {
      return this.#caller.track(Promise.reject(caught));
    }
  }

  send(handler: string, payload?: unknown, options?: CallOptions): Promise<unknown> {
    try {
      return this.#message(handler, payload, false, options);
    } catch (caught) {
      if (caught instanceof OutboxFull) throw caught;
      const failed = Promise.reject(caught);
      this.#caller.uplink.calls.reportUnawaited(failed, `${this.type}/${this.id}`, handler, caught);
      return failed;
    }
  }

  create(args?: unknown, options?: CallOptions): Promise<ObjectRef> {
    return this.#caller.track(this.#create("$create", args, options));
  }

  getOrCreate(args?: unknown, options?: CallOptions): Promise<ObjectRef> {
    return this.#caller.track(this.#create("$getOrCreate", args, options));
  }

  find(options?: CallOptions): Promise<ObjectRef | undefined> {
    return this.#caller.track(this.#find(options).then((found) => found && this.#pinned(found.generation)));
  }

  destroy(options: CallOptions = {}): Promise<void> {
    return this.#caller.track(this.#destroy(options));
  }

  /** Makes a request to one of a feature's `$` handlers. What `written` throws becomes the request's rejection. */
  askFeature(handler: `$${string}`, written: () => unknown, options: CallOptions): Promise<unknown> {
    const ask = async (): Promise<unknown> => this.#system(handler, written(), Start.NEVER, false, options);
    return this.#caller.track(ask());
  }

  #message(handler: string, payload: unknown, wantsReply: boolean, options: CallOptions | undefined): Promise<unknown> {
    if (typeof handler !== "string" || handler === "" || handler.startsWith("$")) {
      throw new HandoverError("UnknownHandler", `the type "${this.type}" has no handler ${JSON.stringify(handler)}`);
    }
    const { codec } = this;
    const call = this.#call(handler, encodePayload(codec, payload, "payload"), Start.UNSPECIFIED, wantsReply, options);
    return this.#caller.start(call, codec, options?.signal);
  }

  #call(
    handler: string,
    payload: Uint8Array,
    start: Start,
    wantsReply: boolean,
    options: CallOptions | undefined,
  ): Call {
    if (options !== undefined) checkCallOptions(options);
    const call = newCall(this.checkedKey(), handler, payload, start, checkedMs("timeoutMs", options?.timeoutMs));
    call.wantsReply = wantsReply;
    call.generation = this.generation ?? 0;
    call.toSpot = this.#toSpot;
    call.origin = this.#caller.originFor(call.key, wantsReply);
    injectTrace(call);
    return call;
  }

  #system(
    handler: string,
    payload: unknown,
    start: Start,
    mayRetire: boolean,
    options?: CallOptions,
  ): Promise<unknown> {
    const call = this.#call(handler, encodePayload(this.codec, payload, "args"), start, true, options);
    call.mayRetire = mayRetire;
    return this.#caller.start(call, plainCodec, options?.signal);
  }

  #pinned(generation: number): ObjectRef {
    return new ObjectRef(this.#caller, this.#given, this.id, this.#toSpot, generation);
  }

  async #create(handler: string, args: unknown, options: CallOptions | undefined): Promise<ObjectRef> {
    const found = foundSchema.read(await this.#system(handler, args, Start.ALWAYS, true, options), 0);
    return this.#pinned(found.generation);
  }

  async #find(options: CallOptions | undefined): Promise<Found | undefined> {
    try {
      return foundSchema.read(await this.#system("$find", undefined, Start.NEVER, false, options), 0);
    } catch (caught) {
      if (hasCode(caught, "NotFound", "StaleGeneration")) return undefined;
      throw caught;
    }
  }

  async #destroy(options: CallOptions): Promise<void> {
    checkCallOptions(options);
    const { timeoutMs, signal } = options;
    const { clock } = this.#caller.uplink;
    const deadline = clock.now() + checkedMs("timeoutMs", timeoutMs);
    const left = (): CallOptions => ({ timeoutMs: Math.max(1, deadline - clock.now()), signal });
    if (await this.#tryDestroy(left())) return;
    // The Spot waits for this member, which cannot leave until the turn that waits here has ended.
    if (this.#caller.isMemberOf(this.checkedKey())) return;
    try {
      await this.#awaitClosing(deadline, left);
    } catch (caught) {
      // Whichever step failed, the Spot goes on closing.
      throw caught instanceof HandoverError && !caught.mayHaveRun
        ? new HandoverError(caught.code, caught.message, { cause: caught.cause, mayHaveRun: true })
        : caught;
    }
  }

  /** The Spot is sending its members away. The id may be taken again at any time, so the rest is pinned. */
  async #awaitClosing(deadline: number, left: () => CallOptions): Promise<void> {
    const { clock, calls } = this.#caller.uplink;
    const found = await this.#find(left());
    if (!found?.closing) return;
    const closing = this.#pinned(found.generation);
    for (
      let waitMs = closingPollMs.first;
      clock.now() + waitMs < deadline;
      waitMs = Math.min(2 * waitMs, closingPollMs.longest)
    ) {
      await calls.pause(waitMs);
      try {
        if (await closing.#tryDestroy(left())) return;
      } catch (caught) {
        if (hasCode(caught, "NotFound", "StaleGeneration")) return;
        throw caught;
      }
    }
    throw new HandoverError("DeadlineExceeded", "the Spot is closing, and its members have not all left yet", {
      mayHaveRun: true,
    });
  }

  async #tryDestroy(options: CallOptions): Promise<boolean> {
    try {
      await this.#system("$destroy", undefined, Start.NEVER, true, options);
      return true;
    } catch (caught) {
      if (hasCode(caught, "SpotClosing")) return false;
      throw caught;
    }
  }
}
