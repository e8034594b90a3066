import type { V1Eviction, V1Pod } from "@kubernetes/client-node";
import { randomBytes } from "node:crypto";
import type { IncomingMessage, RequestListener } from "node:http";
import { messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostPod } from "../fleet/host-pod.ts";
import { quickly, type Sidecars } from "../fleet/sidecars.ts";
import { tolerate, type Api } from "../kube/api.ts";
import type { OperatorMetrics } from "../metrics.ts";
import type { BundledRedis } from "../redis/bundled.ts";
import { costOfEviction } from "./guard.ts";
import { inject, type Injection } from "./inject.ts";
import type { EvictionPacer } from "./pacer.ts";
import { costOfRedisEviction, costOfUninstall } from "./redis-guard.ts";

export interface WebhookOptions {
  readonly log: Log;
  readonly admissions: OperatorMetrics["admissions"];
  readonly sidecars: Pick<Sidecars, "of">;
  readonly pacer: Pick<EvictionPacer, "admit">;
  /** Undefined if Redis is external. */
  readonly redis: Pick<BundledRedis, "isOnlyPod"> | undefined;
  readonly hosts: () => readonly HostPod[];
  readonly injection: () => Omit<Injection, "preStopToken">;
}

interface Request {
  readonly uid: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly dryRun?: boolean;
  readonly object: V1Pod & Pick<V1Eviction, "deleteOptions">;
}

interface Answer {
  readonly allowed: boolean;
  readonly status?: { readonly code: number; readonly reason: string; readonly message: string };
  readonly patchType?: "JSONPatch";
  readonly patch?: string;
}

/** The API server takes objects of up to 3 MiB. */
const reviewBytes = 4 * 2 ** 20;

export function webhooks(options: WebhookOptions): RequestListener {
  const { log, admissions, sidecars, pacer, redis, hosts, injection } = options;

  function admitPod({ object }: Request): Answer {
    const decision = inject(object, { ...injection(), preStopToken: randomBytes(24).toString("hex") });
    if ("refusal" in decision) {
      return { allowed: false, status: { code: 400, reason: "BadRequest", message: decision.refusal } };
    }
    const patch = Buffer.from(JSON.stringify(decision.patch)).toString("base64");
    return { allowed: true, patchType: "JSONPatch", patch };
  }

  // An Eviction has no labels to select by, so every eviction in the cluster comes here.
  async function admitEviction({ namespace, name, dryRun, object }: Request): Promise<Answer> {
    if (redis?.isOnlyPod(namespace, name)) return refusal(429, "TooManyRequests", costOfRedisEviction(hosts()));
    const host = hosts().find((one) => one.namespace === namespace && one.name === name);
    if (!host?.sidecarRunning || host.deletion) return { allowed: true };
    try {
      const status = await sidecars.of(host).status({}, quickly);
      const serves =
        host.ready && status.host?.state === HostState.SERVING && Boolean(status.host.offering?.types.length);
      // `kubectl drain --dry-run=server` says so only inside the Eviction.
      const isDryRun = dryRun === true || Boolean(object.deleteOptions?.dryRun?.length);
      const message = costOfEviction(host.name, status) ?? (serves ? await pacer.admit(host, isDryRun) : undefined);
      return refusal(429, "TooManyRequests", message);
    } catch (error) {
      log.warn({ namespace, pod: name, error: messageOf(error) }, "lets an eviction pass unchecked");
    }
    return { allowed: true };
  }

  const admitters = new Map<string, (request: Request) => Answer | Promise<Answer>>([
    ["inject", admitPod],
    ["inject-caller", admitPod],
    ["eviction", admitEviction],
    ["uninstall", () => refusal(409, "Conflict", costOfUninstall(hosts()))],
  ]);

  async function review(message: IncomingMessage): Promise<object> {
    const webhook = new URL(message.url ?? "", "https://operator").pathname.slice(1);
    const admit = admitters.get(webhook);
    if (!admit) throw new Error("the paths are /inject, /inject-caller, /eviction and /uninstall");
    const { request } = JSON.parse(await readBody(message)) as { request: Request };
    const answer = await admit(request);
    admissions.inc({ webhook, outcome: answer.allowed ? "allowed" : "refused" });
    return { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid: request.uid, ...answer } };
  }

  return (message, response) => {
    review(message).then(
      (body) => response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body)),
      (error: unknown) =>
        response.writeHead(400, { "content-type": "text/plain" }).end(`not an AdmissionReview: ${messageOf(error)}`),
    );
  };
}

/** Allows the request if there is no message. */
function refusal(code: number, reason: string, message: string | undefined): Answer {
  return message ? { allowed: false, status: { code, reason, message } } : { allowed: true };
}

async function readBody(message: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > reviewBytes) throw new Error(`it has more than ${reviewBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

interface WebhookConfiguration {
  readonly webhooks: readonly { readonly name: string; readonly clientConfig: { readonly caBundle?: string } }[];
}

/** The chart leaves `caBundle` out, so that it renders the same every time and a GitOps tool sees no drift. */
export async function ensureWebhookTrust(api: Api, name: string, authorities: string): Promise<void> {
  const caBundle = Buffer.from(authorities).toString("base64");
  for (const kind of ["mutating", "validating"]) {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations/${name}`;
    const found = await api.get<WebhookConfiguration>(path).catch(tolerate(404));
    const stale = found?.webhooks.filter(({ clientConfig }) => clientConfig.caBundle !== caBundle) ?? [];
    const patch = { webhooks: stale.map((webhook) => ({ name: webhook.name, clientConfig: { caBundle } })) };
    if (stale.length > 0) await api.patch(path, patch, "strategic-merge");
  }
}
