import type { V1Container, V1Pod, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import { messageOf } from "../../common/error.ts";
import { appVersionOf, revisionOf, type Labels } from "../fleet/host-pod.ts";
import { annotations, fleetLabelOf, meshPortName, sidecarName, tokenAudience } from "../names.ts";
import { type ResourceSettings, resourcesFor } from "./resources.ts";

/** The chart's `sidecar` values, as it passes them on. */
export interface SidecarSettings extends ResourceSettings {
  readonly image: string;
  readonly imagePullPolicy: string;
  readonly imagePullSecrets: readonly { readonly name: string }[];
  readonly env: NonNullable<V1Container["env"]>;
  readonly ports: { readonly mesh: number; readonly http: number; readonly localAdmin: number };
  readonly gracePeriodSeconds: number;
}

export interface Injection {
  readonly sidecar: SidecarSettings;
  readonly enrolAddress: string;
  /** PEM. */
  readonly authorities: string;
  readonly preStopToken: string;
}

interface PatchOperation {
  readonly op: "add";
  readonly path: string;
  readonly value: unknown;
}

export type Decision = { readonly refusal: string } | { readonly patch: readonly PatchOperation[] };

/** The API server fills in this default before any webhook runs, so it looks the same as a 30 that the user wrote. */
const kubernetesGraceSeconds = 30;
const socketFolder = "/var/run/handover";
const socket = { name: "HANDOVER_SOCKET", value: `${socketFolder}/sidecar.sock` };
const socketMount = { name: "handover-socket", mountPath: socketFolder };
const tokenMount = { name: "handover-token", mountPath: "/var/run/handover-token", readOnly: true };
const identityMount = { name: "handover-identity", mountPath: "/var/run/handover-identity" };

const liveness = { periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 };

const volumes: readonly V1Volume[] = [
  { name: socketMount.name, emptyDir: { medium: "Memory", sizeLimit: "1Mi" } },
  { name: identityMount.name, emptyDir: { medium: "Memory", sizeLimit: "1Mi" } },
  {
    name: tokenMount.name,
    projected: {
      sources: [{ serviceAccountToken: { audience: tokenAudience, expirationSeconds: 3600, path: "token" } }],
    },
  },
];

/** How to turn a pod with the fleet label into a host. */
export function inject({ metadata = {}, spec = { containers: [] } }: V1Pod, injection: Injection): Decision {
  const label = fleetLabelOf(metadata.labels);
  if (label === undefined || spec.initContainers?.some(isSidecar)) return { patch: [] };
  if (metadata.labels?.[label] === "") return { refusal: `the label ${label} is empty: give it the name of the fleet` };
  const named = metadata.annotations?.[annotations.container];
  const wanted = named ?? metadata.annotations?.["kubectl.kubernetes.io/default-container"];
  const found = spec.containers.findIndex(({ name }) => name === wanted);
  const index = named === undefined ? Math.max(found, 0) : found;
  const app = spec.containers[index];
  if (!app) {
    const names = spec.containers.map(({ name }) => name).join(", ");
    return {
      refusal: `the annotation ${annotations.container} names ${JSON.stringify(named)}, and the containers are: ${names}`,
    };
  }
  const refusal = clashIn(spec, injection.sidecar);
  if (refusal !== undefined) return { refusal };

  const { sidecar } = injection;
  const given = spec.terminationGracePeriodSeconds ?? kubernetesGraceSeconds;
  const graceSeconds = given === kubernetesGraceSeconds ? sidecar.gracePeriodSeconds : given;
  const container = sidecarContainer(spec, metadata.labels, graceSeconds, injection);
  container.image = metadata.annotations?.[annotations.sidecarImage]?.trim() || container.image;
  try {
    container.resources = resourcesFor({ metadata, spec }, sidecar);
  } catch (error) {
    return { refusal: messageOf(error) };
  }
  const httpHeaders = [{ name: "Authorization", value: `Bearer ${injection.preStopToken}` }];
  const preStop = app.lifecycle?.preStop ?? { httpGet: { path: "/prestop", port: sidecar.ports.http, httpHeaders } };
  // Only the kubelet can end an app whose event loop is blocked. By then the sidecar has taken its objects away.
  const livenessProbe = app.livenessProbe ?? {
    ...liveness,
    httpGet: { path: "/applivez", port: sidecar.ports.http },
    terminationGracePeriodSeconds: 1,
  };
  const ownSecrets = spec.imagePullSecrets ?? [];
  const newSecrets = sidecar.imagePullSecrets.filter(({ name }) => !ownSecrets.some((own) => own.name === name));
  const changes = {
    // The sidecar goes last, so that a service mesh's proxy starts before it and stops after it.
    initContainers: [...(spec.initContainers ?? []), container],
    volumes: [...(spec.volumes ?? []), ...volumes],
    imagePullSecrets: [...ownSecrets, ...newSecrets],
    terminationGracePeriodSeconds: graceSeconds,
    // On the node's network the default policy means the node's resolver, which knows neither the operator nor Redis.
    ...(spec.hostNetwork && spec.dnsPolicy === "ClusterFirst" && { dnsPolicy: "ClusterFirstWithHostNet" }),
    [`containers/${index}/env`]: [...(app.env ?? []).filter(({ name }) => name !== socket.name), socket],
    [`containers/${index}/volumeMounts`]: [...(app.volumeMounts ?? []), socketMount],
    [`containers/${index}/lifecycle`]: Object.assign({}, app.lifecycle, { preStop }),
    [`containers/${index}/livenessProbe`]: livenessProbe,
  };
  return { patch: Object.entries(changes).map(([path, value]) => ({ op: "add", path: `/spec/${path}`, value })) };
}

function isSidecar({ name, ports }: V1Container): boolean {
  return name === sidecarName && ports?.some((port) => port.name === meshPortName) === true;
}

function clashIn(spec: V1PodSpec, { ports }: SidecarSettings): string | undefined {
  for (const container of [...spec.containers, ...(spec.initContainers ?? [])]) {
    if (container.name === sidecarName) return `the container name "${sidecarName}" is the sidecar's: choose another`;
    const port = container.ports?.find(
      ({ containerPort, protocol = "TCP" }) => protocol === "TCP" && Object.values(ports).includes(containerPort),
    );
    if (port) {
      return `the container ${container.name} uses port ${port.containerPort}, which is the sidecar's: choose another, or change the chart's sidecar.ports`;
    }
  }
  return undefined;
}

function sidecarContainer(
  spec: V1PodSpec,
  podLabels: Labels | undefined,
  graceSeconds: number,
  injection: Injection,
): V1Container {
  const { image, imagePullPolicy, env, ports } = injection.sidecar;
  const revision = revisionOf(podLabels);
  const label = fleetLabelOf(podLabels);
  const settings = {
    LISTEN: `$(POD_IP):${ports.mesh}`,
    HTTP: `:${ports.http}`,
    // On the node's network, loopback is open to more than this pod.
    ...(!spec.hostNetwork && { LOCAL_ADMIN: `127.0.0.1:${ports.localAdmin}` }),
    APP_VERSION: appVersionOf(podLabels),
    ...(revision && { REVISION: revision }),
    POD_LABEL: `${label}=$(POD_FLEET)`,
    GRACE_PERIOD: `${Math.max(graceSeconds, 1)}s`,
    PRESTOP_TOKEN: injection.preStopToken,
    ENROL_ADDRESS: injection.enrolAddress,
    ENROL_CA: injection.authorities,
    ENROL_TOKEN_FILE: `${tokenMount.mountPath}/token`,
    ENROL_CACHE_FILE: `${identityMount.mountPath}/enrolment.json`,
  };
  const probe = { periodSeconds: 1, timeoutSeconds: 5 };
  return {
    name: sidecarName,
    image,
    imagePullPolicy,
    args: ["sidecar"],
    restartPolicy: "Always",
    env: [
      { name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      { name: "POD_FLEET", valueFrom: { fieldRef: { fieldPath: `metadata.labels['${label}']` } } },
      { name: "HANDOVER_HOST_ID", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      socket,
      ...Object.entries(settings).map(([name, value]) => ({ name: `HANDOVER_${name}`, value })),
      ...env,
    ],
    ports: [
      { name: meshPortName, containerPort: ports.mesh },
      { name: "handover-http", containerPort: ports.http },
    ],
    // The app starts once this passes.
    startupProbe: { ...probe, httpGet: { path: "/livez", port: ports.http }, failureThreshold: 600 },
    // A restart costs the host its objects, so it comes only long after the fleet has given a silent sidecar up.
    livenessProbe: { ...liveness, httpGet: { path: "/livez", port: ports.http } },
    readinessProbe: { ...probe, httpGet: { path: "/readyz", port: ports.http } },
    volumeMounts: [socketMount, tokenMount, identityMount],
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: {
      ...(spec.securityContext?.runAsUser === 0 && { runAsUser: 65532 }),
      runAsNonRoot: true,
      readOnlyRootFilesystem: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
}
