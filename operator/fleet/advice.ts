import type { FleetSettings } from "../hostfleet/resource.ts";
import type { HostPod } from "./host-pod.ts";
import { isOutdated, type Deployment, type Node, type ReplicaSet, type StatefulSet } from "./workloads.ts";

/** What only Kubernetes knows, and a sidecar needs in order to choose where its units go. See AdviseRequest. */
export interface Advice extends WorkloadAdvice {
  readonly appUnready: boolean;
  readonly settings: FleetSettings;
}

interface WorkloadAdvice {
  readonly wantedVersion: string;
  readonly wantedRevision: string;
  readonly replacementComing: boolean;
  readonly wantedHosts: number;
  readonly departing: boolean;
}

export interface AdviceInputs {
  readonly hosts: readonly HostPod[];
  readonly replicaSets: readonly ReplicaSet[];
  readonly settings: FleetSettings;
  deployment(uid: string): Deployment | undefined;
  statefulSet(uid: string): StatefulSet | undefined;
  fateOfNode(host: HostPod): Node["fate"];
  isInDrain(host: HostPod): boolean;
}

/** The pods of one workload's revision that are not being deleted. */
interface Census {
  ready: number;
  stuck: number;
}

interface Rollout {
  readonly uid: string | undefined;
  readonly revision: string | undefined;
}

const nobody: Readonly<Census> = { ready: 0, stuck: 0 };
const unknown: WorkloadAdvice = {
  wantedVersion: "",
  wantedRevision: "",
  replacementComing: false,
  wantedHosts: 0,
  departing: false,
};

/**
 * Each host's advice assumes that its own pod is the next to be deleted, so that it still holds if the operator is away
 * when that happens.
 */
export function adviser(view: AdviceInputs): (host: HostPod) => Advice {
  const censuses = new Map<string, Census>();
  for (const host of view.hosts) {
    if (host.deletion) continue;
    const key = `${host.ownerUid}/${host.revision}`;
    const census = censuses.get(key) ?? { ...nobody };
    if (host.ready) census.ready++;
    else if (host.stuck) census.stuck++;
    censuses.set(key, census);
  }
  const censusOf = ({ uid, revision }: Rollout): Census => censuses.get(`${uid}/${revision}`) ?? nobody;

  /** Until a rollout gets somewhere, the pods that it would replace are the healthy ones, and must not be avoided. */
  function isAdvancing(rollout: Rollout): boolean {
    const { ready, stuck } = censusOf(rollout);
    return ready > 0 && stuck === 0;
  }

  function forReplicaSet(host: HostPod, own: ReplicaSet): WorkloadAdvice {
    const family = own.ownerUid ? view.replicaSets.filter(({ ownerUid }) => ownerUid === own.ownerUid) : [own];
    const deployment = own.ownerUid ? view.deployment(own.ownerUid) : undefined;
    if (deployment && !deployment.halted) {
      const wanted = newest(family) ?? own;
      return {
        wantedVersion: wanted.appVersion,
        wantedRevision: wanted.revision,
        replacementComing: deployment.overlaps && isShort(host, wanted, deployment.replicas),
        wantedHosts: deployment.replicas,
        departing: wanted !== own && isAdvancing(wanted),
      };
    }
    // No Deployment says which revision is wanted, or its rollout is halted.
    const serving = newest(family.filter((set) => set.replicas > 0 && censusOf(set).ready > 0));
    const wanted = (deployment && own.replicas > 0 ? own : serving) ?? own;
    return {
      wantedVersion: wanted.appVersion,
      wantedRevision: wanted.revision,
      replacementComing: isShort(host, wanted, wanted.replicas),
      wantedHosts: family.reduce((sum, { replicas }) => sum + replicas, 0),
      departing: own.replicas === 0,
    };
  }

  /** Whether `set`, without `host`, has yet to bring up a pod that is worth waiting for. */
  function isShort(host: HostPod, set: ReplicaSet, replicas: number): boolean {
    const { ready, stuck } = censusOf(set);
    const others = ready - (host.ownerUid === set.uid && host.ready && !host.deletion ? 1 : 0);
    // With no other host, even a stuck pod is a better hope than parking early.
    return others + (others > 0 ? stuck : 0) < replicas;
  }

  function forStatefulSet(host: HostPod, set: StatefulSet): WorkloadAdvice {
    const replaced = isOutdated(host, set);
    return {
      wantedVersion: replaced ? set.appVersion : host.appVersion,
      wantedRevision: replaced ? (set.revision ?? "") : host.revision,
      replacementComing: false, // Its successor has the same name, and starts only once this pod is gone.
      wantedHosts: set.replicas,
      departing: replaced && isAdvancing({ uid: host.ownerUid, revision: set.revision }),
    };
  }

  function forWorkload(host: HostPod): WorkloadAdvice {
    const replicaSet = view.replicaSets.find(({ uid }) => uid === host.ownerUid);
    if (replicaSet) return forReplicaSet(host, replicaSet);
    const statefulSet = host.ownerUid ? view.statefulSet(host.ownerUid) : undefined;
    return statefulSet ? forStatefulSet(host, statefulSet) : unknown;
  }

  return (host) => {
    const advice = forWorkload(host);
    const fate = view.fateOfNode(host);
    return {
      ...advice,
      appUnready: !host.appReady,
      settings: view.settings,
      replacementComing: advice.replacementComing && fate !== "expiring",
      departing: advice.departing || host.deletion !== undefined || fate !== "staying" || view.isInDrain(host),
    };
  };
}

function newest(sets: readonly ReplicaSet[]): ReplicaSet | undefined {
  return sets.toSorted((a, b) => b.recency - a.recency)[0];
}
