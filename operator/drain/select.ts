import type { V1LabelSelector, V1LabelSelectorRequirement } from "@kubernetes/client-node";
import type { HostPod, Labels } from "../fleet/host-pod.ts";
import type { HostDrain } from "./resource.ts";

/** The hosts that a drain selects, sorted by name. A pod that has gone counts only where the drain gives its UID. */
export function selectHosts({ metadata, spec }: HostDrain, hosts: readonly HostPod[]): HostPod[] {
  const isNamed = (host: HostPod): boolean => {
    if (spec.podUID !== undefined) return host.uid === spec.podUID && host.name === spec.podName;
    if (host.gone || host.ended) return false;
    if (spec.selector) return matches(spec.selector, host.labels);
    return spec.podName === undefined ? host.node === spec.nodeName : host.name === spec.podName;
  };
  return hosts
    .filter((host) => host.namespace === metadata.namespace && isNamed(host))
    .sort((a, b) => a.name.localeCompare(b.name));
}

function matches({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector, labels: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((requirement) => meets(requirement, labels))
  );
}

function meets({ key, operator, values = [] }: V1LabelSelectorRequirement, labels: Labels): boolean {
  const exists = Object.hasOwn(labels, key);
  const listed = exists && values.includes(labels[key] ?? "");
  return { In: listed, NotIn: !listed, Exists: exists, DoesNotExist: !exists }[operator] === true;
}
