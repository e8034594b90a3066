import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { quantityToScalar } from "@kubernetes/client-node/dist/util.js";
import { annotations } from "../names.ts";

type Resources = NonNullable<V1Container["resources"]>;
type Resource = "cpu" | "memory";

export interface ResourceSettings {
  readonly resources: V1Container["resources"];
  readonly limitsWhereNeeded: Readonly<Record<Resource, string | number>>;
}

const annotationsOf = {
  cpu: { request: annotations.sidecarCpu, limit: annotations.sidecarCpuLimit },
  memory: { request: annotations.sidecarMemory, limit: annotations.sidecarMemoryLimit },
} as const;
const kinds = ["cpu", "memory"] as const;

/**
 * The sidecar's resources in this pod. Quotas and the QoS class count every container, so the sidecar has a limit wherever all
 * the others have one, and is Guaranteed in a pod that is. Throws for an annotation that cannot be used.
 */
export function resourcesFor({ metadata, spec }: V1Pod, settings: ResourceSettings): Resources {
  const others = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].map(({ resources = {} }) => resources);
  const isGuaranteed = others.every(({ limits, requests }) =>
    kinds.every(
      (kind) => limits?.[kind] !== undefined && amountOf(requests?.[kind] ?? limits[kind]) === amountOf(limits[kind]),
    ),
  );
  const requests = { ...settings.resources?.requests };
  const limits = { ...settings.resources?.limits };
  for (const kind of kinds) {
    const [ownRequest, ownLimit] = Object.values(annotationsOf[kind]).map((name) =>
      readQuantity(name, metadata?.annotations?.[name]),
    );
    if (ownRequest !== undefined && ownLimit !== undefined && amountOf(ownRequest) > amountOf(ownLimit))
      throw new Error(`the annotation ${annotationsOf[kind].request} is above ${annotationsOf[kind].limit}`);
    const needsLimit = others.every((other) => other.limits?.[kind] !== undefined);
    const usualLimit = limits[kind] ?? (needsLimit ? String(settings.limitsWhereNeeded[kind]) : undefined);
    let request = ownRequest ?? requests[kind];
    let limit = ownLimit ?? (isGuaranteed ? ownRequest : undefined) ?? usualLimit;
    if (limit !== undefined && request !== undefined && amountOf(request) > amountOf(limit))
      [request, limit] = ownLimit === undefined ? [request, request] : [limit, limit];
    if (isGuaranteed && ownRequest === undefined) request = limit;
    if (request !== undefined) requests[kind] = request;
    if (limit !== undefined) limits[kind] = limit;
  }
  return { requests, ...(Object.keys(limits).length > 0 && { limits }) };
}

function readQuantity(annotation: string, given: string | undefined): string | undefined {
  const quantity = given?.trim();
  if (quantity === undefined || (/^\d+(\.\d+)?(m|[kMGT]|[KMGT]i)?$/.test(quantity) && amountOf(quantity) > 0))
    return quantity;
  throw new Error(
    `the annotation ${annotation} is ${JSON.stringify(given)}, and has to be a quantity such as 250m or 512Mi`,
  );
}

function amountOf(quantity: string | number): number {
  // The library takes no fraction with a unit, as in 1.5Gi.
  const [, number, unit] = /^([\d.]*)(.*)$/.exec(String(quantity)) ?? [];
  return Number(number) * Number(quantityToScalar(`1${unit}`));
}
