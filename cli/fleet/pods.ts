import type { V1Pod, V1PodList } from "@kubernetes/client-node";
import { HandoverError } from "../../common/error.ts";
import { fleetNameOf, fleetSelectors, labels, sidecarName } from "../../operator/names.ts";
import type { Kubectl } from "./kubectl.ts";
import { quoted, someOf } from "./text.ts";

export interface ListedPod {
  /** The pod's name, which is also its host id. */
  readonly name: string;
  readonly uid: string;
  readonly namespace: string;
  readonly fleet: string;
  readonly node: string | undefined;
  /** Ready, and not being deleted. */
  readonly isSteady: boolean;
  /** The port of the admin service on the pod's loopback, or why there is none. */
  readonly door: { readonly port: string } | { readonly problem: string };
}

/** The namespace's pods that have the fleet label and have not ended. Throws if there are none. */
export async function listPods(kubectl: Kubectl, selector?: string): Promise<ListedPod[]> {
  const wanted = selector === undefined ? labels.fleet : `${labels.fleet},${selector}`;
  const list = async (label: string): Promise<V1Pod[]> =>
    (await kubectl.json<V1PodList>(["get", "pods", `--selector=${[label, selector ?? []].flat().join()}`])).items;
  const items = (await Promise.all(fleetSelectors.map(list))).flat();
  const pods = items.filter(({ status }) => status?.phase !== "Succeeded" && status?.phase !== "Failed").map(readPod);
  if (pods.length > 0) return pods;
  throw new HandoverError(
    "NotFound",
    `no pod in this namespace has the labels ${wanted}. Give -n; \`kubectl get pods -A -l ${labels.fleet}\` lists every fleet's pods`,
  );
}

/** The pods of the named fleet, or of the only one. */
export function podsOfFleet(pods: readonly ListedPod[], name: string | undefined): ListedPod[] {
  const fleets = [...new Set(pods.map(({ fleet }) => fleet))].sort();
  if (name === undefined && fleets.length > 1) {
    throw new HandoverError("InvalidArgument", `the namespace has the fleets ${someOf(fleets)}. Give --fleet`);
  }
  // Sidecars, and so `status`, call a fleet NAMESPACE/NAME.
  const chosen = pods.filter(({ namespace, fleet }) => [undefined, fleet, `${namespace}/${fleet}`].includes(name));
  if (chosen.length > 0) return chosen;
  throw new HandoverError("NotFound", `there is no fleet ${quoted(name ?? "")} here, only ${someOf(fleets)}`);
}

function readPod(pod: V1Pod): ListedPod {
  const { metadata = {}, spec, status } = pod;
  const isReady = status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") === true;
  return {
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    namespace: metadata.namespace ?? "",
    fleet: fleetNameOf(metadata.labels) ?? "",
    node: spec?.nodeName,
    isSteady: isReady && !metadata.deletionTimestamp,
    door: doorOf(pod),
  };
}

function doorOf({ spec, status }: V1Pod): ListedPod["door"] {
  const isSidecar = ({ name }: { name: string }): boolean => name === sidecarName;
  const sidecar = spec?.initContainers?.find(isSidecar);
  if (sidecar === undefined) return { problem: "the pod has no sidecar. Delete it, so that its replacement gets one" };
  const port = sidecar.env?.findLast(({ name }) => name === "HANDOVER_LOCAL_ADMIN")?.value?.match(/\d+$/)?.[0];
  if (port === undefined) return { problem: "a pod on the node's network has no admin port. Only `drain` reaches it" };
  if (status?.initContainerStatuses?.find(isSidecar)?.state?.running !== undefined) return { port };
  return { problem: "the pod's sidecar is not running. `kubectl describe pod` says why" };
}
