import type { ChannelCredentials } from "@grpc/grpc-js";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pino } from "pino";
import { GrpcServer } from "../../common/grpc.ts";
import { identities } from "../../common/identity.ts";
import { labels, tokenAudience } from "../../operator/names.ts";
import { rotate } from "../../operator/pki/authorities.ts";
import { type EnrolmentOptions, enrolmentService } from "../../operator/pki/enrolment.ts";
import { Keyring } from "../../operator/pki/keyring.ts";
import { EnrolmentService } from "../../proto/gen/handover/enrolment/v1/enrolment_pb.ts";
import type { Rig } from "./rig.ts";

export interface Enrolment {
  /** What a sidecar needs in order to enrol. */
  readonly flags: readonly string[];
  /** The operator's own, for the admin service. */
  readonly credentials: ChannelCredentials;
}

const pod = { namespace: "bench", name: "host", uid: "uid", labels: { [labels.fleet]: "arena" } };
const lifetimeMs = 24 * 3_600_000;

/** Stands in for the API server, which vouches for a token and knows its pod. */
const api: EnrolmentOptions["api"] = {
  get: <Pod>() => Promise.resolve({ metadata: pod } as Pod),
  create: <Review>() => {
    const extra = {
      "authentication.kubernetes.io/pod-name": [pod.name],
      "authentication.kubernetes.io/pod-uid": [pod.uid],
    };
    const user = { username: `system:serviceaccount:${pod.namespace}:default`, extra };
    return Promise.resolve({ status: { authenticated: true, audiences: [tokenAudience], user } } as Review);
  },
};

/** Runs the operator's certificate authority and enrolment service in this process. */
export async function startEnrolment(rig: Rig, redisUrl: string): Promise<Enrolment> {
  const keyring = await Keyring.open(await rotate(undefined, lifetimeMs, Date.now()), [], lifetimeMs);
  const log = pino({ level: "warn" });
  const service = enrolmentService({
    api,
    log,
    keyring,
    storeFor: async () => ({ redisUrl, redisCa: "" }),
    onResult() {},
  });
  const server = new GrpcServer().add(EnrolmentService, service);
  const port = await server.listen("127.0.0.1:0", keyring.identity.serverCredentials());
  rig.defer(() => server.close());
  const tokenFile = join(rig.folder, "token");
  await writeFile(tokenFile, "token");
  return {
    flags: [`--enrol-address=127.0.0.1:${port}`, `--enrol-token-file=${tokenFile}`, `--enrol-ca=${keyring.trusted}`],
    credentials: keyring.identity.channelCredentials(identities.fleet(`${pod.namespace}/${pod.labels[labels.fleet]}`)),
  };
}
