import type { V1Namespace, V1Pod, V1TokenReview } from "@kubernetes/client-node";
import { HandoverError, messageOf } from "../../common/error.ts";
import type { GrpcHandlers } from "../../common/grpc.ts";
import { identities } from "../../common/identity.ts";
import { limits } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import { adoptAnnotation, isNamespaceId, type NamespaceIdentity } from "../../common/namespace.ts";
import type { EnrolmentService, EnrolRequest } from "../../proto/gen/handover/enrolment/v1/enrolment_pb.ts";
import { fleetOf, podPath } from "../fleet/host-pod.ts";
import { tolerate, type Api } from "../kube/api.ts";
import { labels, tokenAudience } from "../names.ts";
import type { StoreSettings } from "../store-access.ts";
import type { Keyring } from "./keyring.ts";

export interface EnrolmentOptions {
  readonly api: Pick<Api, "get" | "create">;
  readonly log: Log;
  readonly keyring: Keyring;
  readonly storeFor: (fleet: string) => Promise<StoreSettings>;
  readonly onResult: (outcome: "issued" | "refused" | "failed") => void;
}

type Service = GrpcHandlers<typeof EnrolmentService>;

export function enrolmentService({ api, log, keyring, storeFor, onResult }: EnrolmentOptions): Service {
  async function enrol({ token, publicKey }: EnrolRequest): Promise<Awaited<ReturnType<Service["enrol"]>>> {
    const { metadata = {}, spec } = await podOf(api, token);
    const fleet = fleetOf(metadata.namespace, metadata.labels);
    if (fleet === undefined) throw refused(`the pod ${metadata.name} has no label ${labels.fleet}`);
    const [store, namespace] = await Promise.all([storeFor(fleet), namespaceOf(api, metadata.namespace ?? "")]);
    // A pod that is deleted while the operator is away still hands over.
    const lifetimeMs = keyring.lifetimeMs + (spec?.terminationGracePeriodSeconds ?? 0) * 1000;
    const names = [identities.fleet(fleet), identities.pod(metadata.uid ?? "")];
    const certificate = await keyring.issue({ publicKey, identities: names, lifetimeMs }).catch((cause: unknown) => {
      throw new HandoverError("InvalidArgument", `cannot certify this public key: ${messageOf(cause)}`, { cause });
    });
    log.debug({ fleet, pod: metadata.name }, "issued a certificate");
    return {
      fleet,
      certificate,
      authorities: keyring.trusted,
      renewAfterMs: keyring.renewAfterMs,
      namespaceId: namespace.id,
      namespaceCreatedAtMs: namespace.createdAtMs,
      ...store,
    };
  }

  let underWay = 0;
  return {
    async enrol(request) {
      // Each enrolment costs the API server a TokenReview, whoever asks.
      if (underWay >= limits.enrolmentsAtOnce) {
        onResult("refused");
        throw new HandoverError("Overloaded", `the operator has ${underWay} enrolments under way`);
      }
      underWay++;
      try {
        const response = await enrol(request);
        onResult("issued");
        return response;
      } catch (error) {
        onResult(error instanceof HandoverError ? "refused" : "failed");
        log.warn({ error: messageOf(error) }, "issued no certificate");
        throw error;
      } finally {
        underWay--;
      }
    },
  };
}

async function podOf(api: EnrolmentOptions["api"], token: string): Promise<V1Pod> {
  if (token === "") throw refused("the token is empty");
  const { status = {} } = await api.create<V1TokenReview>("/apis/authentication.k8s.io/v1/tokenreviews", {
    spec: { token, audiences: [tokenAudience] },
  });
  if (!status.authenticated || !status.audiences?.includes(tokenAudience)) {
    throw refused(`the token is not a valid one for the audience ${tokenAudience}`);
  }
  const namespace = /^system:serviceaccount:([^:]+):/.exec(status.user?.username ?? "")?.[1];
  const [name] = status.user?.extra?.["authentication.kubernetes.io/pod-name"] ?? [];
  const [uid] = status.user?.extra?.["authentication.kubernetes.io/pod-uid"] ?? [];
  if (!namespace || !name || !uid) throw refused("the token is not bound to a pod");
  // The API server remembers its verdict on a token for some seconds after the pod has gone.
  const pod = await api.get<V1Pod>(podPath({ namespace, name })).catch(tolerate(404));
  if (pod?.metadata?.uid !== uid) throw refused(`the pod ${name} no longer exists`);
  return pod;
}

async function namespaceOf(api: EnrolmentOptions["api"], name: string): Promise<NamespaceIdentity> {
  const { metadata = {} } = await api.get<V1Namespace>(`/api/v1/namespaces/${name}`);
  const adopted = metadata.annotations?.[adoptAnnotation]?.trim();
  if (!adopted) return { id: metadata.uid ?? "", createdAtMs: new Date(metadata.creationTimestamp ?? 0).getTime() };
  if (isNamespaceId(adopted)) return { id: adopted, createdAtMs: 0 };
  throw refused(`${adoptAnnotation} on the namespace ${name} is ${JSON.stringify(adopted)}, which is not a UID`);
}

function refused(reason: string): HandoverError {
  return new HandoverError("Refused", `enrolment refused: ${reason}`);
}
