import { type Failure, isTransient } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { CallFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { batchItems } from "../batcher.ts";
import type { Observer } from "../environment.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";

const retryMs = { first: 10, longest: 5_000 };
const receiptMs = 10 * 60_000;

interface PostmanNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly observer: Observer | undefined;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly router: Router;
}

/**
 * Delivers the letters that ended incarnations have left in the store. One host of the fleet does it. While the hosts
 * disagree on which, several do, and that is harmless since a receiver drops repeats.
 */
export class Postman {
  private readonly rounds = new Set<string>();
  private readonly needs: PostmanNeeds;

  constructor(needs: PostmanNeeds) {
    this.needs = needs;
  }

  onLettersLeft(writers: readonly string[]): void {
    const { directory, incarnationId } = this.needs;
    const onDuty = directory.registered.find(
      (id) => id === incarnationId || directory.hosts.get(id)?.info.confirmsAnswers,
    );
    if (onDuty !== incarnationId) return;
    for (const writer of writers) if (!this.rounds.has(writer)) void this.deliverAll(writer);
  }

  private async deliverAll(writer: string): Promise<void> {
    const { session } = this.needs;
    this.rounds.add(writer);
    // The last delivery for each sender and receiver, so that a receiver that is stuck holds up no other.
    const routes = new Map<string, Promise<void>>();
    for (let after: string | undefined = ""; after !== undefined;) {
      const from: string = after;
      const page = await session.run((store, caller) => store.letters(caller, writer, from, batchItems));
      for (const { id, bytes } of page) {
        const call = CallFormat.decode(bytes);
        const route = `${call.sender} ${call.key}`;
        const deliver = async (): Promise<void> => {
          await this.deliver(call);
          await session.run((store, caller) => store.writeLetters(caller, writer, [], [id]));
        };
        routes.set(route, routes.get(route)?.then(deliver) ?? deliver());
      }
      after = page.at(-1)?.id;
    }
    await Promise.all(routes.values());
    this.rounds.delete(writer);
  }

  private async deliver(call: Call): Promise<void> {
    const { router, scheduler, log, observer } = this.needs;
    for (let waitMs = retryMs.first; ; waitMs = Math.min(2 * waitMs, retryMs.longest)) {
      const attempt = { ...call, wantsReply: true, after: 0, timeoutMs: 0 };
      const failed = await new Promise<Failure | undefined>((resolve) =>
        router.submitOwn(attempt, undefined, receiptMs, resolve),
      );
      // A handler that threw has had its turn, and its host has logged it.
      if (failed === undefined || failed.code === "HandlerFailed" || failed.code === "Refused") return;
      if (!isTransient(failed.code)) {
        // The SDK's own messages often race with the end of their object.
        if (call.handler.startsWith("$")) return;
        observer?.undelivered(1);
        return log.warn({ key: call.key, handler: call.handler, ...failed }, "a send cannot be delivered");
      }
      await scheduler.sleep(waitMs);
    }
  }
}
