import { messageOf } from "../../common/error.ts";
import type { DescribeFleetResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { HostPod } from "../fleet/host-pod.ts";
import { quickly, type Sidecars } from "../fleet/sidecars.ts";

/** What a sidecar said of its fleet, or why none did. */
export type Answer = { readonly description: DescribeFleetResponse } | { readonly silence: string };

const askedAtMost = 3;

/** Asks one fleet's sidecars how it is doing. */
export class Inquiry {
  readonly #sidecars: Pick<Sidecars, "of">;
  /** The UIDs of the pods that were of no help, the latest last. */
  #unhelpful: string[] = [];

  constructor(sidecars: Pick<Sidecars, "of">) {
    this.#sidecars = sidecars;
  }

  async ask(pods: readonly HostPod[]): Promise<Answer> {
    this.#unhelpful = this.#unhelpful.filter((uid) => pods.some((pod) => pod.uid === uid));
    const turn = ({ uid }: HostPod): number => this.#unhelpful.indexOf(uid);
    const promise = ({ ready, appReady, deletion }: HostPod): number => (deletion ? 0 : 1 + +ready + +appReady);
    const asked = pods
      .filter(({ sidecarStarted }) => sidecarStarted)
      .sort((a, b) => turn(a) - turn(b) || promise(b) - promise(a));
    let answer: Answer = { silence: "no sidecar is running" };
    for (const pod of asked.slice(0, askedAtMost)) {
      try {
        const description = await this.#sidecars.of(pod).describeFleet({}, quickly);
        if (description.store === "Available" || description.store === "Full") return { description };
        // One host that is cut off from the store does not speak for the fleet while another may reach it.
        if (description.store === "Unavailable") answer = { description };
        else if ("silence" in answer) answer = { silence: `no app is connected to the sidecar of ${pod.name}` };
      } catch (error) {
        if ("silence" in answer) answer = { silence: `${pod.name}: ${messageOf(error)}` };
      }
      this.#unhelpful = [...this.#unhelpful.filter((uid) => uid !== pod.uid), pod.uid];
    }
    return answer;
  }
}
