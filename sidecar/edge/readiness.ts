import type { Connect } from "../../common/wire.ts";
import type { AppBatch, SidecarBatch } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** Whether the pod counts as available, to a rollout, a disruption budget and a Service. */
export class Readiness {
  #callers = 0;
  #typesOffered = false;

  /**
   * A relocating host still runs its objects, and may end up keeping them. An emptied host adds no capacity. A store
   * outage changes nothing, or a whole fleet would fail at once. A pod whose app only calls is ready while connected.
   */
  isReady(state: HostState): boolean {
    return this.#typesOffered ? state === HostState.SERVING || state === HostState.RELOCATING : this.#callers > 0;
  }

  /** Wraps `accept`, to see which apps serve and which only call. */
  watch(accept: Connect<AppBatch, SidecarBatch>): Connect<AppBatch, SidecarBatch> {
    return (app) => {
      let phase: "greeting" | "welcomed" | "closed" = "greeting";
      const closed = (): void => {
        if (phase === "welcomed") this.#callers--;
        phase = "closed";
      };
      const core = accept({
        send: (batch) => {
          if (phase === "greeting" && batch.frames.some(({ body }) => body.case === "welcome")) {
            phase = "welcomed";
            this.#callers++;
          }
          app.send(batch);
        },
        close(reason) {
          closed();
          app.close(reason);
        },
      });
      return {
        send: (batch) => {
          const first = batch.frames[0]?.body;
          if (first?.case === "hello" && first.value.offering?.types.length) this.#typesOffered = true;
          core.send(batch);
        },
        close(reason) {
          closed();
          core.close(reason);
        },
      };
    };
  }
}
