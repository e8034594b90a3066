import { HandoverError } from "../../common/error.ts";
import { type DrainSpec, drainsPath, type DrainStatus, type HostDrain } from "../../operator/drain/resource.ts";
import { apiVersion, labels } from "../../operator/names.ts";
import { type ConnectionFlags, hostNamed } from "./fleet.ts";
import type { Kubectl } from "./kubectl.ts";
import { listPods, podsOfFleet } from "./pods.ts";
import { quoted, someOf } from "./text.ts";

export interface DrainFlags extends ConnectionFlags {
  readonly node?: string;
  readonly selector?: string;
  readonly targetVersion?: string;
  readonly timeout: number;
  readonly maxConcurrent: number;
  readonly delete?: boolean;
}

interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "ERROR";
  readonly object: HostDrain;
}

/** Long enough for a new leader to take over. */
const watchSeconds = 30;

export async function createHostDrain(
  kubectl: Kubectl,
  pod: string | undefined,
  flags: DrainFlags,
): Promise<HostDrain> {
  const spec: DrainSpec = {
    ...(await choosePods(kubectl, pod, flags)),
    targetVersion: flags.targetVersion,
    timeout: `${flags.timeout / 1000}s`,
    maxConcurrent: flags.maxConcurrent,
    whenEmpty: flags.delete ? "Delete" : "Cordon",
  };
  const metadata = { generateName: "drain-" };
  return kubectl.json(["create", "--filename=-"], { apiVersion, kind: "HostDrain", metadata, spec });
}

/** Resolves with the HostDrain's final status. */
export async function followHostDrain(
  kubectl: Kubectl,
  { metadata: { namespace, name } }: HostDrain,
  onStatus: (status: DrainStatus) => void,
): Promise<DrainStatus> {
  const path = `${drainsPath(namespace)}?fieldSelector=metadata.name%3D${name}`;
  for (let hasWaited = false; ;) {
    // A watch that names no version waits for the server's cache to catch up, which on an older etcd it never does.
    const { items, metadata } = await kubectl.raw<{ items: HostDrain[]; metadata: { resourceVersion: string } }>(path);
    const [listed] = items;
    if (listed === undefined) throw new HandoverError("Aborted", `the HostDrain ${name} was deleted, which cancels it`);
    if (listed.status === undefined && hasWaited) {
      throw new HandoverError(
        "DeadlineExceeded",
        `no operator has taken up the HostDrain ${name}. Check the operator's pods. It will run when one does, unless you delete it`,
      );
    }
    if (listed.status !== undefined) onStatus(listed.status);
    if (listed.status !== undefined && listed.status.phase !== "Running") return listed.status;

    const watch = `${path}&watch=1&resourceVersion=${metadata.resourceVersion}&timeoutSeconds=${watchSeconds}`;
    hasWaited = true;
    for await (const line of kubectl.lines(["get", `--raw=${watch}`])) {
      const { type, object } = JSON.parse(line) as WatchEvent;
      if (type === "ERROR" || type === "DELETED") {
        hasWaited = false;
        break;
      }
      if (object.status === undefined) continue;
      onStatus(object.status);
      if (object.status.phase !== "Running") return object.status;
    }
  }
}

/** Refuses a choice that matches nothing, so that a typing mistake leaves no HostDrain behind. */
async function choosePods(
  kubectl: Kubectl,
  name: string | undefined,
  { node, selector, fleet }: DrainFlags,
): Promise<Pick<DrainSpec, "podName" | "podUID" | "nodeName" | "selector">> {
  if ([name, node, selector].filter((given) => given !== undefined).length !== 1) {
    throw new HandoverError("InvalidArgument", "give exactly one of a pod's name, --node and --selector");
  }
  const matchLabels = selector === undefined ? undefined : readLabels(selector);
  const all = await listPods(kubectl, selector);
  const pods = fleet === undefined ? all : podsOfFleet(all, fleet);
  if (name !== undefined) {
    const pod = hostNamed(new Map(pods.map((each) => [each.name, each])), name);
    return { podName: pod.name, podUID: pod.uid };
  }
  if (node === undefined) {
    return {
      selector: { matchLabels: { ...matchLabels, ...(fleet && pods[0] && { [labels.fleet]: pods[0].fleet }) } },
    };
  }
  const nodeName = node.trim().replace(/^nodes?\//, "");
  const there = all.filter((pod) => pod.node === nodeName);
  if (there.length === 0) {
    const nodes = someOf([...new Set(pods.flatMap((pod) => pod.node ?? []))]);
    throw new HandoverError("NotFound", `no host is on the node ${quoted(nodeName)}. There are hosts on ${nodes}`);
  }
  if (there.every((pod) => pods.includes(pod))) return { nodeName };
  throw new HandoverError("InvalidArgument", "--node would also empty other fleets' hosts. Leave --fleet out to do so");
}

function readLabels(selector: string): Record<string, string> {
  const pairs = selector.split(",").map((pair) => {
    const [, key, value] = /^\s*([-\w./]+)\s*==?\s*([-\w.]*)\s*$/.exec(pair) ?? [];
    if (key !== undefined && value !== undefined) return [key, value] as const;
    const why = `${JSON.stringify(pair)} is not LABEL=VALUE. For any other selector, apply a HostDrain`;
    throw new HandoverError("InvalidArgument", why);
  });
  return Object.fromEntries(pairs);
}
